//! NumPy's generators and its shuffle, bit for bit.
//!
//! The shuffle swaps each position, from the last down to 1, with a target at or below it. The
//! targets depend on the generator alone, so [`Swaps`] can hand out any stretch of them. On that
//! rest two ways to avoid a cache miss per swap: [`shuffle`] and [`trace`].

mod blocked;
mod generator;
mod mt19937;
mod pcg64;
mod swaps;
#[cfg(test)]
mod tests;
mod trace;

pub use blocked::{shuffle, shuffle_memory};
pub use generator::{Generator, Seed};
pub use swaps::{Swaps, shuffle_in_place};
pub use trace::trace;

/// How many 32-bit words a generator makes at a time: the Mersenne Twister's state.
const WORDS: usize = 624;
