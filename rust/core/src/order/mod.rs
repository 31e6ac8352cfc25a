//! An order maps sample numbers to spans of its sources. It depends on lengths alone.
//!
//! [`Packed`], [`Grouped`] and [`Windows`] cut samples from documents or tokens. The others
//! rearrange the samples of other orders. Indices are built when a read first needs them.

mod blend;
mod blend_files;
mod blend_index;
mod chain;
mod grouped;
mod indices;
mod inverse;
mod mixer;
mod packed;
mod packed_check;
mod permutation;
mod permuted;
mod saved;
mod windows;

use std::any::Any;
use std::ops::Range;

pub use blend::Blend;
pub use chain::{Chain, Cycle, Renumbered, Unknown};
pub use grouped::{Grouped, Grouping, Labels};
pub use indices::Indexed;
pub use inverse::{Places, Wanted, candidates, holders};
pub use packed::{Packed, Packing};
pub use permuted::Permuted;
pub use saved::Saved;
pub use windows::{Stretch, Windows};

use crate::error::check_index;
use crate::task::Watcher;
use crate::{Result, group};

/// Long lists of samples are taken in pieces, between which the work can be stopped.
const AT_ONCE: usize = 1 << 17;

pub trait Order: Any + Send + Sync {
    /// How many samples there are.
    fn count(&self) -> u64;

    /// The spans of `samples`, which are in range. Callers use [`locate`].
    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located>;

    /// The inverse: every one of `samples`, which are in range, that holds a wanted token. It may
    /// add others, in any order. Callers use [`candidates`] or [`holders`].
    fn reaching(&self, wanted: Wanted, samples: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>>;

    /// Adds to `counts[source]` how many of `samples`, which are in range, come from each source.
    fn tally(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()>;

    /// Builds every index that a read could need.
    fn build(&self, watcher: &dyn Watcher) -> Result<()>;
}

/// The spans of `samples`.
pub fn locate(order: &dyn Order, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
    let count = order.count();
    samples.iter().try_for_each(|&sample| check_index("sample", sample, count))?;
    if (1..=AT_ONCE).contains(&samples.len()) {
        return order.spans(samples, watcher);
    }
    let mut all = Located::default();
    for some in samples.chunks(AT_ONCE) {
        let located = order.spans(some, watcher)?;
        (0..some.len()).for_each(|row| all.push_sample(located.sample(row).iter().cloned()));
        watcher.progress("Locating samples", all.samples() as f64 / samples.len() as f64)?;
    }
    Ok(all)
}

/// Tokens that lie together in one source. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The number that the order was given for the source.
    pub source: u32,
    /// `None` in an order that takes no notice of documents.
    pub document: Option<u32>,
    pub tokens: Range<u64>,
}

/// The spans of some samples. A sample whose spans fall short of its width is padded.
#[derive(Default)]
pub struct Located {
    spans: Vec<Span>,
    ends: Vec<usize>,
}

impl Located {
    pub fn samples(&self) -> usize {
        self.ends.len()
    }

    pub fn sample(&self, row: usize) -> &[Span] {
        self.of_rows(row..row + 1)
    }

    pub fn of_rows(&self, rows: Range<usize>) -> &[Span] {
        let start = |row: usize| row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.spans[start(rows.start)..start(rows.end)]
    }

    pub fn push_sample(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.spans.extend(spans);
        self.ends.push(self.spans.len());
    }
}

/// For pieces that lie one after another from `starts`: each one that `samples` reach, with the
/// samples that it holds, counted from its start.
fn overlaps(starts: &[u64], samples: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
    let within = move |pair: &[u64]| {
        samples.start.clamp(pair[0], pair[1]) - pair[0]..samples.end.clamp(pair[0], pair[1]) - pair[0]
    };
    starts.windows(2).map(within).enumerate().filter(|(_, samples)| !samples.is_empty())
}

/// Locates samples that belong to several orders, given as (order's number, its sample).
fn locate_among<'a>(
    picks: impl ExactSizeIterator<Item = (usize, u64)>,
    order: impl Fn(usize) -> &'a dyn Order,
    watcher: &dyn Watcher,
) -> Result<Located> {
    let mut places = vec![(0, 0); picks.len()];
    let mut parts = Vec::new();
    for (number, picks) in group::by_key(picks.enumerate().map(|(row, (number, sample))| (number, (row, sample)))) {
        let samples: Vec<u64> = picks.iter().map(|&(_, sample)| sample).collect();
        picks.iter().enumerate().for_each(|(place, &(row, _))| places[row] = (parts.len(), place));
        parts.push(locate(order(number), &samples, watcher)?);
    }
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let mut all = Located::default();
    places.into_iter().for_each(|(part, place)| all.push_sample(parts[part].sample(place).iter().cloned()));
    Ok(all)
}
