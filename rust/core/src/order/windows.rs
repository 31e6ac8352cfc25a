//! Samples of a fixed width, at a fixed stride, with no regard to documents.

use std::ops::Range;

use super::{Located, Order, Span, Wanted, overlaps};
use crate::task::Watcher;
use crate::{Result, group};

/// Consecutive windows of one source.
pub struct Stretch {
    pub source: u32,
    pub first_token: u64,
    pub windows: u64,
}

pub struct Windows {
    stretches: Vec<Stretch>,
    first_samples: Vec<u64>,
    width: u64,
    stride: u64,
}

impl Windows {
    pub fn new(stretches: Vec<Stretch>, width: u64, stride: u64) -> Self {
        let first_samples = group::starts(stretches.iter().map(|stretch| stretch.windows));
        Self { stretches, first_samples, width, stride }
    }
}

impl Order for Windows {
    fn count(&self) -> u64 {
        self.first_samples[self.stretches.len()]
    }

    fn spans(&self, samples: &[u64], _: &dyn Watcher) -> Result<Located> {
        let mut located = Located::default();
        for &sample in samples {
            let number = group::owner(&self.first_samples, sample);
            let stretch = &self.stretches[number];
            let start = stretch.first_token + (sample - self.first_samples[number]) * self.stride;
            located.push_sample([Span { source: stretch.source, document: None, tokens: start..start + self.width }]);
        }
        Ok(located)
    }

    fn reaching(&self, wanted: Wanted, samples: Range<u64>, _: &dyn Watcher) -> Result<Vec<u64>> {
        let mut found = Vec::new();
        for (number, within) in overlaps(&self.first_samples, samples) {
            let Stretch { source, first_token, .. } = self.stretches[number];
            let covered =
                first_token + within.start * self.stride..first_token + (within.end - 1) * self.stride + self.width;
            for tokens in wanted[source as usize].within(covered) {
                let first = (tokens.start - first_token + 1).saturating_sub(self.width).div_ceil(self.stride);
                let stop = (tokens.end - first_token).div_ceil(self.stride).min(within.end);
                found.extend(self.first_samples[number] + first..self.first_samples[number] + stop);
            }
        }
        Ok(found)
    }

    fn tally(&self, samples: Range<u64>, counts: &mut [u64], _: &dyn Watcher) -> Result<()> {
        for (stretch, samples) in overlaps(&self.first_samples, samples) {
            counts[self.stretches[stretch].source as usize] += samples.end - samples.start;
        }
        Ok(())
    }

    fn build(&self, _: &dyn Watcher) -> Result<()> {
        Ok(())
    }
}
