//! An exact shuffle that stays in the processor's cache and runs on all threads.
//!
//! A swap sends the item at its position down to its target, and takes what it finds there as
//! its final item. Only higher positions can have touched either before. So, from the top down,
//! a few chunks (a window) at a time:
//!
//! 1. Each block of the window gets its first items, then takes delivery of all that was sent to
//!    it, in order. Each displaced item goes back into the slot that the sent one came in.
//! 2. The few swaps that stay inside the window are made directly.
//! 3. Each chunk posts its items to its own slots, sorted by their targets' blocks.
//!
//! In the end the slots hold the final items, and replaying a chunk's targets unsorts them.

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::swaps::{BLOCK, Swaps};
use crate::Result;
use crate::dtype::Integer;
use crate::files::Buffer;
use crate::task::{self, Task};

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Slot<T> {
    item: T,
    /// The target, within its block.
    offset: u16,
}

// SAFETY: a packed struct of `Pod` fields has no padding, and any bits are valid for it.
unsafe impl<T: Pod> Zeroable for Slot<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Slot<T> {}

/// The most memory that [`shuffle`] takes for `len` items of `item_bytes` each.
pub fn shuffle_memory(len: u64, item_bytes: u64) -> u64 {
    let chunk_len = Swaps::chunk_len_for(len);
    let scratch = len.min(chunk_len * task::threads() as u64) * (2 * item_bytes + 16);
    let bucket_tables = (len / chunk_len).saturating_mul(len / BLOCK as u64).saturating_mul(2);
    len.saturating_mul(item_bytes + 2).saturating_add(scratch).saturating_add(bucket_tables)
}

/// Shuffles the items that `fill(first_position, items)` gives, and hands the result to
/// `take(chunk, first_position, items)` as a [`Task::for_each`] would. Reports twice the number
/// of items to `task`.
pub fn shuffle<T: Pod + Send + Sync>(
    swaps: &Swaps,
    task: &Task,
    fill: impl Fn(u64, &mut [T]) + Sync,
    take: impl Fn(usize, u64, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    if swaps.is_wide() {
        shuffle_with::<T, u64>(swaps, task, &fill, &take)
    } else {
        shuffle_with::<T, u32>(swaps, task, &fill, &take)
    }
}

type Fill<'a, T> = &'a (dyn Fn(u64, &mut [T]) + Sync);
type Take<'a, T> = &'a (dyn Fn(usize, u64, &mut [T]) -> Result<()> + Sync);

pub(super) fn shuffle_with<T: Pod + Send + Sync, P: Integer>(
    swaps: &Swaps,
    task: &Task,
    fill: Fill<T>,
    take: Take<T>,
) -> Result<()> {
    let mut slots = Buffer::<Slot<T>>::zeroed(swaps.len)?;
    let bucket_starts = send_down::<T, P>(swaps, task, fill, &mut slots)?;
    task.for_each(swaps.chunks(), |chunk, (targets, items): &mut (Vec<P>, Vec<T>)| {
        let positions = swaps.positions(chunk);
        swaps.targets(chunk, targets);
        items.resize(positions.len(), T::zeroed());
        let (slots, mut cursors) = (&slots[positions.clone()], bucket_starts[chunk].clone());
        for (item, &target) in items.iter_mut().rev().zip(targets.iter()) {
            *item = slots[next_slot(&mut cursors, target)].item;
        }
        take(chunk, positions.start as u64, items)?;
        task.advance(positions.len())
    })
}

/// A chunk has a bucket for each block below its window, and a last one for the swaps within.
#[inline(always)]
fn next_slot<P: Integer>(cursors: &mut [u32], target: P) -> usize {
    let bucket = (target.widen() as usize / BLOCK).min(cursors.len() - 1);
    cursors[bucket] += 1;
    cursors[bucket] as usize - 1
}

/// One chunk of the current window.
#[derive(Default)]
struct Plan<P> {
    targets: Vec<P>,
    bucket_starts: Vec<u32>,
    /// Position and target of the swaps that stay in the window, counted from its start.
    inner_swaps: Vec<(u32, u32)>,
}

impl<P: Integer> Plan<P> {
    fn make(&mut self, swaps: &Swaps, chunk: usize, window_start: usize) {
        swaps.targets(chunk, &mut self.targets);
        self.inner_swaps.clear();
        self.bucket_starts = vec![0; window_start / BLOCK + 1];
        let sizes = &mut self.bucket_starts[..window_start / BLOCK];
        for (position, target) in swaps.positions(chunk).rev().zip(&self.targets) {
            let target = target.widen() as usize;
            match sizes.get_mut(target / BLOCK) {
                Some(size) => *size += 1,
                None => self.inner_swaps.push(((position - window_start) as u32, (target - window_start) as u32)),
            }
        }
        let mut total = 0;
        for size in &mut self.bucket_starts {
            total += std::mem::replace(size, total);
        }
    }

    fn post<T: Pod>(&self, items: &[T], slots: &mut [Slot<T>]) {
        let mut cursors = self.bucket_starts.clone();
        for (&item, &target) in items.iter().rev().zip(&self.targets) {
            slots[next_slot(&mut cursors, target)] = Slot { item, offset: target.widen() as u16 };
        }
    }
}

/// A chunk that has been posted.
struct Outbox<'a, T> {
    undelivered: &'a mut [Slot<T>],
    bucket_starts: Vec<u32>,
}

impl<'a, T> Outbox<'a, T> {
    /// Buckets must be taken from the highest down.
    fn take(&mut self, bucket: usize) -> &'a mut [Slot<T>] {
        self.undelivered.split_off_mut(self.bucket_starts[bucket] as usize..).unwrap_or_default()
    }
}

/// Makes all the swaps, and gives each chunk's bucket starts.
fn send_down<T: Pod + Send + Sync, P: Integer>(
    swaps: &Swaps,
    task: &Task,
    fill: Fill<T>,
    mut unposted: &mut [Slot<T>],
) -> Result<Vec<Vec<u32>>> {
    // Swaps within a window are made by one thread, so it must stay small beside what lies below.
    let lanes_below = |chunks: usize| (chunks / 16).clamp(1, rayon::current_num_threads());
    let most_lanes = lanes_below(swaps.chunks());
    let mut window = Buffer::<T>::zeroed(swaps.len.min(most_lanes * swaps.chunk_len))?;
    let mut plans: Vec<Plan<P>> = (0..most_lanes).map(|_| Plan::default()).collect();
    let mut outboxes: Vec<Outbox<T>> = Vec::new();

    while outboxes.len() < swaps.chunks() {
        let remaining = swaps.chunks() - outboxes.len();
        let plans = &mut plans[..lanes_below(remaining)];
        let first_chunk = remaining - plans.len();
        let start = swaps.positions(first_chunk).start;
        let slots = unposted.split_off_mut(start..).unwrap_or_default();
        let items = &mut window[..slots.len()];

        let blocks = start / BLOCK..(start + items.len()).div_ceil(BLOCK);
        let mut mail: Vec<Vec<_>> =
            blocks.rev().map(|block| outboxes.iter_mut().map(|outbox| outbox.take(block)).collect()).collect();
        mail.reverse();
        rayon::join(
            || plans.par_iter_mut().enumerate().for_each(|(lane, plan)| plan.make(swaps, first_chunk + lane, start)),
            || {
                items.par_chunks_mut(BLOCK).zip(mail).enumerate().for_each(|(number, (block, buckets))| {
                    fill((start + number * BLOCK) as u64, block);
                    deliver(block, buckets);
                });
            },
        );

        for plan in plans.iter().rev() {
            for &(position, target) in &plan.inner_swaps {
                items.swap(position as usize, target as usize);
            }
        }

        (&*plans, items.par_chunks(swaps.chunk_len), slots.par_chunks_mut(swaps.chunk_len))
            .into_par_iter()
            .for_each(|(plan, items, slots)| plan.post(items, slots));
        for (plan, undelivered) in plans.iter_mut().zip(slots.chunks_mut(swaps.chunk_len)).rev() {
            let mut outbox = Outbox { undelivered, bucket_starts: std::mem::take(&mut plan.bucket_starts) };
            // The last bucket's items are already final.
            outbox.take(start / BLOCK);
            outboxes.push(outbox);
        }
        task.advance(items.len())?;
    }
    Ok(outboxes.into_iter().rev().map(|outbox| outbox.bucket_starts).collect())
}

fn deliver<T: Pod>(block: &mut [T], buckets: Vec<&mut [Slot<T>]>) {
    for bucket in buckets {
        for slot in bucket {
            slot.item = std::mem::replace(&mut block[usize::from(slot.offset)], slot.item);
        }
    }
}
