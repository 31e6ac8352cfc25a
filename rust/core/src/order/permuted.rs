//! The samples of another order, shuffled.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::inverse::entries_with;
use super::permutation::{GivenListing, Listing, Permutation};
use super::saved::{Saved, exactly, first_where};
use super::{AT_ONCE, Located, Order, Wanted, candidates, locate};
use crate::Result;
use crate::dtype::Dtype;
use crate::files::{Array, Cache, Cached, Key, Recipe, publish};
use crate::random::{Seed, trace};
use crate::task::{self, Watcher};

/// Below this, building takes no longer than a person would notice.
const FEWEST_TRACED: u64 = 1 << 22;
/// Tracing more positions than this at once is no quicker than building.
const MOST_POSITIONS_TRACED: usize = 1 << 15;
/// About how many traces cost as much as one build.
const TRACES_BEFORE_BUILDING: u32 = 4;

pub struct Permuted {
    order: Arc<dyn Order>,
    /// This many consecutive samples move as one.
    group: u64,
    permutation: Cached<Permutation, 1>,
    traces: AtomicU32,
    /// A trainer's own list of the samples, which takes the place of the permutation.
    given: OnceLock<Array>,
}

impl Permuted {
    pub fn new(order: Arc<dyn Order>, seed: Seed, group: u64, cache: &Cache) -> Self {
        let group = group.max(1);
        let permutation = Cached::new(Permutation { seed, len: order.count() / group }, cache);
        Self { order, group, permutation, traces: AtomicU32::new(0), given: OnceLock::new() }
    }

    pub(super) fn key(&self) -> Key {
        self.permutation.recipe.key()
    }

    pub(super) fn array(&self, watcher: &dyn Watcher) -> Result<&Array> {
        self.permutation.get(watcher).map(|[array]| array)
    }

    /// The inner order's number for each of `samples`.
    fn originals(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Vec<u64>> {
        if let Some(given) = self.given.get() {
            return given.gather(samples);
        }
        if self.group == 1 {
            return self.items_at(samples, watcher);
        }
        let positions: Vec<u64> = samples.iter().map(|sample| sample / self.group).collect();
        let groups = self.items_at(&positions, watcher)?;
        Ok(groups.iter().zip(samples).map(|(group, sample)| group * self.group + sample % self.group).collect())
    }

    /// A first look at a large shuffle traces just `positions`; it is built once that stops paying.
    fn items_at(&self, positions: &[u64], watcher: &dyn Watcher) -> Result<Vec<u64>> {
        let permutation = self.permutation.recipe;
        if self.permutation.ready().is_none() && permutation.len >= FEWEST_TRACED {
            watcher.allow_building()?;
            let is_cheaper =
                positions.len() <= MOST_POSITIONS_TRACED && self.traces.fetch_add(1, Relaxed) < TRACES_BEFORE_BUILDING;
            if is_cheaper || self.permutation.check_fit().is_err() {
                let job = "Tracing samples through the shuffle";
                return task::run(watcher, job, permutation.len, |task| {
                    trace(&permutation.swaps(task)?, positions, task)
                });
            }
        }
        self.array(watcher)?.gather(positions)
    }

    fn tally_each(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()> {
        for start in samples.clone().step_by(AT_ONCE) {
            let end = samples.end.min(start + AT_ONCE as u64);
            let located = self.spans(&Vec::from_iter(start..end), watcher)?;
            (0..located.samples()).for_each(|row| counts[located.sample(row)[0].source as usize] += 1);
            watcher
                .progress("Counting samples", (end - samples.start) as f64 / (samples.end - samples.start) as f64)?;
        }
        Ok(())
    }
}

impl Order for Permuted {
    fn count(&self) -> u64 {
        self.permutation.recipe.len * self.group
    }

    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
        locate(&*self.order, &self.originals(samples, watcher)?, watcher)
    }

    fn reaching(&self, wanted: Wanted, samples: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>> {
        let originals = candidates(&*self.order, wanted, 0..self.count(), watcher)?;
        if let Some(given) = self.given.get() {
            return entries_with(given, &originals, samples, watcher);
        }
        if originals.is_empty() {
            return Ok(originals);
        }
        let (array, mut groups) =
            (self.array(watcher)?, Vec::from_iter(originals.iter().map(|sample| sample / self.group)));
        groups.dedup();
        let mut found = Vec::new();
        for place in
            entries_with(array, &groups, samples.start / self.group..samples.end.div_ceil(self.group), watcher)?
        {
            let first = array.get(place)? * self.group;
            let members = originals[originals.partition_point(|&sample| sample < first)..].iter();
            found.extend(
                members
                    .take_while(|&&sample| sample < first + self.group)
                    .map(|sample| place * self.group + sample - first),
            );
        }
        Ok(found)
    }

    fn tally(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()> {
        let (mut all, mut outside) = (vec![0; counts.len()], vec![0; counts.len()]);
        self.order.tally(0..self.count(), &mut all, watcher)?;
        if let Some(only) = all.iter().position(|&count| count == self.count()) {
            counts[only] += samples.end - samples.start;
            return Ok(());
        }
        // A given list may lack its tail.
        if samples.end - samples.start <= self.count() / 2 || self.given.get().is_some() {
            return self.tally_each(samples, counts, watcher);
        }
        self.tally_each(0..samples.start, &mut outside, watcher)?;
        self.tally_each(samples.end..self.count(), &mut outside, watcher)?;
        counts.iter_mut().zip(all.iter().zip(outside)).for_each(|(count, (all, outside))| *count += all - outside);
        Ok(())
    }

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        if self.given.get().is_none() {
            self.array(watcher)?;
        }
        self.order.build(watcher)
    }
}

/// One file, as in [`Listing`]. A given one may stop early; the caller knows how much it needs.
impl Saved for Permuted {
    fn write(&self, paths: &[PathBuf], overwrite: bool, watcher: &dyn Watcher) -> Result<()> {
        publish(
            &Listing { permutation: self.permutation.recipe, group: self.group },
            exactly(paths)?,
            overwrite,
            watcher,
        )
    }

    fn adopt(&self, paths: &[PathBuf], watcher: &dyn Watcher) -> Result<()> {
        let listing = Array::open_bare(&exactly::<1>(paths)?[0], Dtype::U32)?;
        Cached::new(GivenListing { listing: &listing, count: self.count() }, self.permutation.cache()).get(watcher)?;
        let _ = self.given.set(listing);
        Ok(())
    }

    fn first_difference(&self, paths: &[PathBuf], watcher: &dyn Watcher) -> Result<Option<u64>> {
        let (given, built) = (Array::open_bare(&exactly::<1>(paths)?[0], Dtype::U32)?, self.array(watcher)?);
        let original =
            |sample: u64| built.get(sample / self.group).map(|group| group * self.group + sample % self.group);
        first_where(given.size(), watcher, |sample| Ok(original(sample).ok() != Some(given.get(sample)?)))
    }
}
