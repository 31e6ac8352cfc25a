//! Orders one after another, and orders that repeat.

use std::ops::Range;
use std::sync::Arc;

use super::{Located, Order, Wanted, candidates, locate, locate_among, overlaps};
use crate::resources::check_memory;
use crate::task::Watcher;
use crate::{Error, Result, group};

/// Some samples of one order, then some of the next.
pub struct Chain {
    links: Vec<(Arc<dyn Order>, Range<u64>)>,
    first_samples: Vec<u64>,
}

impl Chain {
    pub fn new(links: Vec<(Arc<dyn Order>, Range<u64>)>) -> Self {
        let first_samples = group::starts(links.iter().map(|(_, samples)| samples.end.saturating_sub(samples.start)));
        Self { links, first_samples }
    }
}

impl Order for Chain {
    fn count(&self) -> u64 {
        self.first_samples[self.links.len()]
    }

    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
        let picks = samples.iter().map(|&sample| {
            let link = group::owner(&self.first_samples, sample);
            (link, self.links[link].1.start + (sample - self.first_samples[link]))
        });
        locate_among(picks, |link| &*self.links[link].0, watcher)
    }

    fn reaching(&self, wanted: Wanted, samples: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>> {
        let mut found = Vec::new();
        for (link, within) in overlaps(&self.first_samples, samples) {
            let (order, taken) = &self.links[link];
            let own = candidates(&**order, wanted, taken.start + within.start..taken.start + within.end, watcher)?;
            found.extend(own.iter().map(|sample| sample - taken.start + self.first_samples[link]));
        }
        Ok(found)
    }

    fn tally(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()> {
        overlaps(&self.first_samples, samples).try_for_each(|(link, within)| {
            let (order, taken) = &self.links[link];
            order.tally(taken.start + within.start..taken.start + within.end, counts, watcher)
        })
    }

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        self.links.iter().try_for_each(|(order, _)| order.build(watcher))
    }
}

/// The first `period` samples of an order, over and over without end.
pub struct Cycle {
    pub order: Arc<dyn Order>,
    pub period: u64,
}

impl Order for Cycle {
    fn count(&self) -> u64 {
        if self.period == 0 { 0 } else { u64::MAX }
    }

    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
        let samples: Vec<u64> = samples.iter().map(|sample| sample % self.period).collect();
        locate(&*self.order, &samples, watcher)
    }

    fn reaching(&self, wanted: Wanted, samples: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>> {
        let rounds = samples.start / self.period..(samples.end - 1) / self.period + 1;
        let within = if rounds.end - rounds.start == 1 {
            samples.start % self.period..(samples.end - 1) % self.period + 1
        } else {
            0..self.period
        };
        let own = candidates(&*self.order, wanted, within, watcher)?;
        check_memory(
            "Listing the samples of every epoch",
            (rounds.end - rounds.start).saturating_mul(8 * own.len() as u64),
        )?;
        Ok(own.iter().flat_map(|sample| rounds.clone().map(move |round| round * self.period + sample)).collect())
    }

    fn tally(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()> {
        if samples.is_empty() {
            return Ok(());
        }
        let start = samples.start % self.period;
        let end = start + (samples.end - samples.start);
        self.order.tally(start..end.min(self.period), counts, watcher)?;
        if end > self.period {
            let mut round = vec![0; counts.len()];
            self.order.tally(0..self.period, &mut round, watcher)?;
            counts.iter_mut().zip(round).for_each(|(count, each)| *count += each * (end / self.period - 1));
            self.order.tally(0..end % self.period, counts, watcher)?;
        }
        Ok(())
    }

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        self.order.build(watcher)
    }
}

/// An order whose sources come after `earlier_sources` others.
pub struct Renumbered {
    pub order: Arc<dyn Order>,
    pub earlier_sources: u32,
}

impl Order for Renumbered {
    fn count(&self) -> u64 {
        self.order.count()
    }

    fn spans(&self, samples: &[u64], watcher: &dyn Watcher) -> Result<Located> {
        let mut located = self.order.spans(samples, watcher)?;
        located.spans.iter_mut().for_each(|span| span.source += self.earlier_sources);
        Ok(located)
    }

    fn reaching(&self, wanted: Wanted, samples: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>> {
        self.order.reaching(&wanted[self.earlier_sources as usize..], samples, watcher)
    }

    fn tally(&self, samples: Range<u64>, counts: &mut [u64], watcher: &dyn Watcher) -> Result<()> {
        self.order.tally(samples, &mut counts[self.earlier_sources as usize..], watcher)
    }

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        self.order.build(watcher)
    }
}

/// Samples that cannot be told. Reading one fails with the reason, and no source is credited.
pub struct Unknown {
    pub reason: String,
}

impl Order for Unknown {
    fn count(&self) -> u64 {
        u64::MAX
    }

    fn spans(&self, _: &[u64], _: &dyn Watcher) -> Result<Located> {
        Err(Error::Invalid(self.reason.clone()))
    }

    fn reaching(&self, _: Wanted, _: Range<u64>, watcher: &dyn Watcher) -> Result<Vec<u64>> {
        watcher.warn(&format!("some samples are left out, since they cannot be told: {}", self.reason))?;
        Ok(Vec::new())
    }

    fn tally(&self, _: Range<u64>, _: &mut [u64], _: &dyn Watcher) -> Result<()> {
        Ok(())
    }

    fn build(&self, _: &dyn Watcher) -> Result<()> {
        Ok(())
    }
}
