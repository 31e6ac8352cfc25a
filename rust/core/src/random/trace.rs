//! Finds where a few items of a shuffle came from, without making the shuffle.

use rustc_hash::FxHashMap;

use super::Swaps;
use crate::Result;
use crate::dtype::Integer;
use crate::task::{InOrder, Task};

/// What a shuffle of `0..len` leaves at each of `positions`, found by undoing the swaps from the
/// last to the first. Reports `len` to `task`.
pub fn trace(swaps: &Swaps, positions: &[u64], task: &Task) -> Result<Vec<u64>> {
    let mut wanted = positions.to_vec();
    wanted.sort_unstable();
    wanted.dedup();
    let items =
        if swaps.is_wide() { follow::<u64>(swaps, &wanted, task) } else { follow::<u32>(swaps, &wanted, task) }?;
    Ok(positions.iter().map(|position| items[wanted.partition_point(|other| other < position)]).collect())
}

/// `wanted` is sorted and has no repeats.
pub(super) fn follow<P: Integer>(swaps: &Swaps, wanted: &[u64], task: &Task) -> Result<Vec<u64>> {
    // A position keeps its item once it has been swapped, so the chunks below do not matter.
    let first_chunk = wanted.first().map_or(swaps.chunks(), |&first| first as usize / swaps.chunk_len);
    let followed = InOrder::new(Followed::new(wanted));
    task.for_each(swaps.chunks() - first_chunk, |turn, targets: &mut Vec<P>| {
        swaps.targets(first_chunk + turn, targets);
        followed.at(turn, task, |followed| {
            followed.undo(swaps.positions(first_chunk + turn).start as u64, targets);
            task.advance(targets.len())
        })
    })?;
    let mut items = vec![0; wanted.len()];
    for (position, number) in followed.into_inner().numbers {
        items[number] = position;
    }
    Ok(items)
}

struct Followed<'a> {
    wanted: &'a [u64],
    started: usize,
    /// For each position that holds a followed item, that item's place in `wanted`.
    numbers: FxHashMap<u64, usize>,
    /// How many of those positions have each pattern of low bits: it rules out nearly every target.
    /// A full counter stays full.
    filter: Vec<u8>,
}

impl<'a> Followed<'a> {
    fn new(wanted: &'a [u64]) -> Self {
        let filter = vec![0; (wanted.len() * 256).next_power_of_two().min(1 << 26)];
        Self { wanted, started: 0, numbers: FxHashMap::default(), filter }
    }

    /// Undoes the swaps from `position` up. `targets` has the highest position's first.
    fn undo<P: Integer>(&mut self, mut position: u64, mut targets: &[P]) {
        let low_bits = self.filter.len() - 1;
        while !targets.is_empty() {
            let next_start = self.wanted.get(self.started).copied().unwrap_or(u64::MAX);
            let unstarted = &targets[targets.len().saturating_sub((next_start - position) as usize)..];
            let filter = &self.filter[..=low_bits];
            let passed =
                unstarted.iter().rev().take_while(|target| filter[target.widen() as usize & low_bits] == 0).count();
            position += passed as u64;
            let Some((target, rest)) = targets[..targets.len() - passed].split_last() else { break };

            if let Some(number) = self.remove(target.widen()) {
                self.insert(position, number);
            }
            if position == next_start {
                self.insert(target.widen(), self.started);
                self.started += 1;
            }
            (position, targets) = (position + 1, rest);
        }
    }

    fn counter(&mut self, position: u64) -> &mut u8 {
        let low_bits = self.filter.len() - 1;
        &mut self.filter[position as usize & low_bits]
    }

    fn insert(&mut self, position: u64, number: usize) {
        self.numbers.insert(position, number);
        let counter = self.counter(position);
        *counter = counter.saturating_add(1);
    }

    fn remove(&mut self, position: u64) -> Option<usize> {
        let number = self.numbers.remove(&position)?;
        let counter = self.counter(position);
        *counter -= u8::from(*counter < u8::MAX);
        Some(number)
    }
}
