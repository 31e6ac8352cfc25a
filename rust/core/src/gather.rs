//! Copies samples out of their sources.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::corpus::{Tokens, at_hand};
use crate::dtype::{Dtype, Integer, with_integer};
use crate::order::{Located, Order, locate};
use crate::task::{self, Hurried, Watcher};
use crate::{Error, Result, group};

/// One thread takes about this many tokens at a time.
const JOB_TOKENS: usize = 1 << 18;

/// An order, with the tokens that its spans refer to.
pub struct Reader {
    pub order: Arc<dyn Order>,
    pub sources: Vec<Arc<Tokens>>,
    /// Tokens in a sample.
    pub width: usize,
    /// A stored id that the trainer reads as 0.
    pub zeroed: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Samples<'a> {
    Numbers(&'a [u64]),
    Located(&'a Located),
}

impl Samples<'_> {
    fn count(self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Located(located) => located.samples(),
        }
    }
}

impl Reader {
    /// Fills `output` with a row of `dtype` for each sample. Padding is 0.
    pub fn gather(&self, samples: Samples, dtype: Dtype, output: &mut [u8], watcher: &dyn Watcher) -> Result<()> {
        let row_bytes = self.width * dtype.width();
        if output.len() != samples.count() * row_bytes {
            return Err(Error::Invalid("the output does not have the size of the samples".into()));
        }
        let pieces: Vec<_> = output.chunks_mut(self.job_rows() * row_bytes).map(Mutex::new).collect();
        self.in_jobs("Reading samples", samples, watcher, &|job, rows, (): &mut ()| {
            let mut piece = pieces[job].lock().map_err(|_| Error::Stopped)?;
            let mut outputs = rows.numbers.clone().zip(piece.chunks_exact_mut(row_bytes));
            with_integer!(dtype, T => outputs.try_for_each(|(row, bytes)| rows.copy_row::<T>(row, bytes)))
        })
    }

    fn job_rows(&self) -> usize {
        JOB_TOKENS.div_ceil(self.width)
    }

    pub(crate) fn jobs(&self, samples: Samples) -> usize {
        samples.count().div_ceil(self.job_rows())
    }

    /// Calls `work(job, rows, scratch)` for all samples, on all threads, with their pages on the
    /// way. A job may be given twice.
    pub(crate) fn in_jobs<S: Default>(
        &self,
        name: &str,
        samples: Samples,
        watcher: &dyn Watcher,
        work: &(dyn Fn(usize, Rows, &mut S) -> Result<()> + Sync),
    ) -> Result<()> {
        if self.sources.iter().any(|source| source.is_remote()) {
            let (reader, located) = self.fetched(samples, watcher)?;
            return reader.in_local_jobs(name, located.as_ref().map_or(samples, Samples::Located), watcher, work);
        }
        self.in_local_jobs(name, samples, watcher, work)
    }

    /// A reader that has the tokens of `samples` at hand, and their spans unless those were given.
    fn fetched(&self, samples: Samples, watcher: &dyn Watcher) -> Result<(Self, Option<Located>)> {
        let (own, given) = match samples {
            Samples::Numbers(numbers) => (Some(locate(&*self.order, numbers, watcher)?), None),
            Samples::Located(located) => (None, Some(located)),
        };
        let spans = own.iter().chain(given).flat_map(|located| located.of_rows(0..located.samples()));
        let sources = Vec::from_iter(self.sources.iter().map(|source| &**source));
        let held = at_hand(&sources, spans.map(|span| (span.source as usize, span.tokens.clone())))?;
        let sources = held.into_iter().zip(&self.sources).map(|(held, source)| match held {
            Cow::Owned(held) => Arc::new(held),
            Cow::Borrowed(_) => source.clone(),
        });
        Ok((Self { order: self.order.clone(), sources: sources.collect(), ..*self }, own))
    }

    fn in_local_jobs<S: Default>(
        &self,
        name: &str,
        samples: Samples,
        watcher: &dyn Watcher,
        work: &(dyn Fn(usize, Rows, &mut S) -> Result<()> + Sync),
    ) -> Result<()> {
        let needs_watcher = AtomicBool::new(false);
        let result = task::share(watcher, name, self.jobs(samples), |job, scratch| {
            let numbers = job * self.job_rows()..samples.count().min((job + 1) * self.job_rows());
            let own;
            let rows = match samples {
                Samples::Located(located) => Rows { reader: self, located, numbers },
                Samples::Numbers(all) => {
                    own = locate(&*self.order, &all[numbers], &Hurried)
                        .inspect_err(|_| needs_watcher.store(true, Relaxed))?;
                    Rows { reader: self, located: &own, numbers: 0..own.samples() }
                }
            };
            let spans = rows.located.of_rows(rows.numbers.clone()).iter();
            for (source, ranges) in group::by_key(spans.map(|span| (span.source as usize, span.tokens.clone()))) {
                self.sources[source].fetch(&ranges)?;
            }
            work(job, rows, scratch)
        });
        match (samples, result) {
            // Threads locate their own samples only while there is nothing to build or to say.
            (Samples::Numbers(all), Err(_)) if needs_watcher.into_inner() => {
                watcher.progress(name, 1.0)?;
                self.in_local_jobs(name, Samples::Located(&locate(&*self.order, all, watcher)?), watcher, work)
            }
            (_, result) => result,
        }
    }
}

/// The samples of one job.
pub(crate) struct Rows<'a> {
    reader: &'a Reader,
    located: &'a Located,
    pub numbers: Range<usize>,
}

impl Rows<'_> {
    /// The tokens of each span of a row. The next row's are fetched from memory meanwhile.
    #[inline]
    pub(crate) fn pieces(&self, row: usize) -> impl Iterator<Item = (Dtype, Cow<'_, [u8]>)> {
        if row + 1 < self.located.samples() {
            self.located
                .sample(row + 1)
                .iter()
                .for_each(|next| self.reader.sources[next.source as usize].prefetch(next.tokens.clone()));
        }
        self.located.sample(row).iter().map(|span| {
            let source = &self.reader.sources[span.source as usize];
            let mut stored = source.bytes(span.tokens.clone());
            if let Some(id) = self.reader.zeroed {
                with_integer!(source.dtype(), T => zero::<T>(id, &mut stored));
            }
            (source.dtype(), stored)
        })
    }

    pub(crate) fn copy_row<T: Integer>(&self, row: usize, mut output: &mut [u8]) -> Result<()> {
        for (dtype, stored) in self.pieces(row) {
            let (piece, rest) = output.split_at_mut(stored.len() / dtype.width() * size_of::<T>());
            if dtype == T::DTYPE {
                piece.copy_from_slice(&stored);
            } else {
                with_integer!(dtype, S => convert::<S, T>(&stored, piece))?;
            }
            output = rest;
        }
        output.fill(0);
        Ok(())
    }
}

#[inline(never)]
fn zero<T: Integer>(id: i64, stored: &mut Cow<'_, [u8]>) {
    if let Ok(id) = T::try_from(id.into())
        && T::values(stored).any(|token| token == id)
    {
        let tokens = stored.to_mut().chunks_exact_mut(size_of::<T>());
        tokens.filter(|token| *token == bytemuck::bytes_of(&id)).for_each(|token| token.fill(0));
    }
}

fn convert<S: Integer, T: Integer>(stored: &[u8], output: &mut [u8]) -> Result<()> {
    for (token, bytes) in S::values(stored).zip(output.chunks_exact_mut(size_of::<T>())) {
        bytes.copy_from_slice(bytemuck::bytes_of(&T::wrap(token.widen())));
    }
    match S::values(stored).map(Into::into).find(|&token: &i128| T::try_from(token).is_err()) {
        Some(token) => {
            Err(Error::Invalid(format!("token {token} does not fit dtype {}. Ask for a wider one", T::DTYPE)))
        }
        None => Ok(()),
    }
}
