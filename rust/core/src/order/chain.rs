//! Orders one after another, and orders that repeat.

use std::ops::Range;
use std::sync::Arc;

use super::{Located, Order, locate, locate_among};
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

    fn build(&self, watcher: &dyn Watcher) -> Result<()> {
        self.order.build(watcher)
    }
}

/// Samples that cannot be told. Reading one fails with the reason.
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

    fn build(&self, _: &dyn Watcher) -> Result<()> {
        Ok(())
    }
}
