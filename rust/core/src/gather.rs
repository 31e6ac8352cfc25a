//! Copies located samples out of their sources.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::corpus::Tokens;
use crate::dtype::{Dtype, Integer, with_integer};
use crate::order::Located;
use crate::task::{self, Watcher};
use crate::{Error, Result, group};

/// One thread takes about this many tokens at a time; a read of fewer is not worth the pool.
const JOB_TOKENS: usize = 1 << 19;

/// Samples that can be read as rows of `width` tokens.
pub struct Rows {
    pub located: Located,
    pub sources: Arc<[Arc<Tokens>]>,
    pub width: usize,
    /// A stored id that the trainer reads as 0.
    pub zeroed: Option<i64>,
}

impl Rows {
    /// Fills `output` with all rows as `dtype`. Padding is 0.
    pub fn gather(&self, dtype: Dtype, output: &mut [u8], watcher: &dyn Watcher) -> Result<()> {
        let row_bytes = self.width * dtype.width();
        if output.len() != self.located.samples() * row_bytes {
            return Err(Error::Invalid("the output does not have the size of the samples".into()));
        }
        let pieces: Vec<_> = output.chunks_mut(self.job_rows() * row_bytes).map(Mutex::new).collect();
        self.in_jobs("Reading samples", watcher, |job, rows, (): &mut ()| {
            let mut piece = pieces[job].lock().map_err(|_| Error::Stopped)?;
            let rows = rows.zip(piece.chunks_exact_mut(row_bytes));
            with_integer!(dtype, T => rows.into_iter().try_for_each(|(row, bytes)| self.copy_row::<T>(row, bytes)))
        })
    }

    fn job_rows(&self) -> usize {
        JOB_TOKENS.div_ceil(self.width)
    }

    pub(crate) fn jobs(&self) -> usize {
        self.located.samples().div_ceil(self.job_rows())
    }

    /// Calls `work(job, rows, scratch)` for all rows, on all threads, with their pages on the way.
    pub(crate) fn in_jobs<S: Default>(
        &self,
        name: &str,
        watcher: &dyn Watcher,
        work: impl Fn(usize, Range<usize>, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        let run_job = |job: usize, scratch: &mut S| {
            let rows = job * self.job_rows()..self.located.samples().min((job + 1) * self.job_rows());
            let spans = self.located.of_rows(rows.clone()).iter();
            for (source, ranges) in group::by_key(spans.map(|span| (span.source as usize, span.tokens.clone()))) {
                self.sources[source].fetch(&ranges)?;
            }
            work(job, rows, scratch)
        };
        match self.jobs() {
            0 => Ok(()),
            1 => run_job(0, &mut S::default()),
            jobs => task::run(watcher, name, jobs as u64, |task| {
                task.for_each(jobs, |job, scratch| run_job(job, scratch).and_then(|()| task.advance(1)))
            }),
        }
    }

    /// The tokens of each span of a row that [`Self::in_jobs`] has handed out.
    #[inline]
    pub(crate) fn pieces(&self, row: usize) -> impl Iterator<Item = (Dtype, Cow<'_, [u8]>)> {
        self.located.sample(row).iter().map(|span| {
            let source = &self.sources[span.source as usize];
            let mut stored = source.bytes(span.tokens.clone());
            if let Some(id) = self.zeroed {
                with_integer!(source.dtype(), T => zero::<T>(id, &mut stored));
            }
            (source.dtype(), stored)
        })
    }

    fn copy_row<T: Integer>(&self, row: usize, mut output: &mut [u8]) -> Result<()> {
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
