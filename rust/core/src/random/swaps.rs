//! The swaps of one shuffle, in chunks that any thread can replay.

use std::ops::Range;

use super::Generator;
use crate::Result;
use crate::dtype::Integer;
use crate::task::Task;

/// Positions in a block, whose items fit the processor's second-level cache.
pub(super) const BLOCK: usize = 1 << u16::BITS;

pub struct Swaps {
    pub(super) len: usize,
    pub(super) chunk_len: usize,
    /// The generator as each chunk finds it.
    generators: Vec<Generator>,
}

impl Swaps {
    /// Leaves `generator` where a shuffle of `len` items would.
    pub fn draw(generator: &mut Generator, len: u64, task: &Task) -> Result<Self> {
        Self::with_chunk_len(generator, len as usize, Self::chunk_len_for(len) as usize, task)
    }

    /// A whole number of blocks. Larger chunks send longer runs to each block; smaller ones sort
    /// faster and share out better.
    pub fn chunk_len_for(len: u64) -> u64 {
        (len / 2048).next_power_of_two().clamp(4 * BLOCK as u64, 1 << 22)
    }

    pub(super) fn with_chunk_len(generator: &mut Generator, len: usize, chunk_len: usize, task: &Task) -> Result<Self> {
        let mut swaps = Self { len, chunk_len, generators: Vec::new() };
        for chunk in (0..len.div_ceil(chunk_len)).rev() {
            swaps.generators.push(generator.clone());
            let Range { start, end } = swaps.positions(chunk);
            generator.skip(start as u64..end as u64);
            task.advance(0)?;
        }
        swaps.generators.reverse();
        Ok(swaps)
    }

    /// How many items are shuffled.
    pub fn items(&self) -> u64 {
        self.len as u64
    }

    pub(super) fn chunks(&self) -> usize {
        self.generators.len()
    }

    pub(super) fn positions(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk_len..self.len.min((chunk + 1) * self.chunk_len)
    }

    /// Whether some target needs more than 32 bits.
    pub(super) fn is_wide(&self) -> bool {
        self.len > 1 << u32::BITS
    }

    /// Replaces `targets` by those of `chunk`, the highest position's first.
    pub(super) fn targets<P: Integer>(&self, chunk: usize, targets: &mut Vec<P>) {
        let Range { start, end } = self.positions(chunk);
        targets.clear();
        targets.reserve_exact(end - start);
        self.generators[chunk].clone().draw(start as u64..end as u64, targets);
    }
}

/// The shuffle as NumPy does it, which is the fastest way while `items` fit the cache.
pub fn shuffle_in_place<T>(generator: &mut Generator, items: &mut [T], task: &Task) -> Result<()> {
    let mut targets: Vec<u64> = Vec::new();
    for start in (0..items.len()).step_by(BLOCK).rev() {
        let end = items.len().min(start + BLOCK);
        targets.clear();
        generator.draw(start as u64..end as u64, &mut targets);
        for (position, &target) in (start..end).rev().zip(&targets) {
            items.swap(position, target as usize);
        }
        task.advance(0)?;
    }
    Ok(())
}
