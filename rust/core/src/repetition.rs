//! How repetitive a sample is.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::Result;
use crate::dtype::{Integer, with_integer};
use crate::gather::{Reader, Samples};
use crate::task::Watcher;

/// For each sample, the share of its stretches of four tokens that occurred earlier in it. Padding is left out.
pub fn repeated_shares(reader: &Reader, samples: Samples, watcher: &dyn Watcher) -> Result<Vec<f64>> {
    let results: Vec<OnceLock<Vec<f64>>> = (0..reader.jobs(samples)).map(|_| OnceLock::new()).collect();
    reader.in_jobs("Measuring repetition", samples, watcher, &|job, rows, seen: &mut FxHashSet<u128>| {
        let share = |row: usize| {
            let (mut last_four, mut tokens) = (0, 0usize);
            seen.clear();
            for (dtype, stored) in rows.pieces(row) {
                with_integer!(dtype, T => for token in T::values(&stored) {
                    (last_four, tokens) = ((last_four << 32) | u128::from(token.widen() as u32), tokens + 1);
                    seen.extend((tokens >= 4).then_some(last_four));
                });
            }
            (tokens.saturating_sub(3) - seen.len()) as f64 / tokens.saturating_sub(3).max(1) as f64
        };
        let _ = results[job].set(rows.numbers.clone().map(share).collect());
        Ok(())
    })?;
    Ok(results.into_iter().filter_map(OnceLock::into_inner).flatten().collect())
}

/// The most times that a stretch of any of the lengths `periods` stands back to back in `tokens`.
pub fn most_repeats(tokens: &[i64], periods: RangeInclusive<usize>) -> usize {
    let repeats = |period: usize| {
        let (mut run, mut longest) = (0, 0);
        for (earlier, token) in tokens.iter().zip(&tokens[period..]) {
            run = if earlier == token { run + 1 } else { 0 };
            longest = longest.max(run);
        }
        longest / period + 1
    };
    (*periods.start().max(&1)..=tokens.len().min(*periods.end())).map(repeats).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_repeats_of_the_given_periods_count() {
        let tokens = [9, 1, 2, 1, 2, 1, 2, 1, 7, 7];
        assert_eq!([1..=1, 1..=2, 3..=3, 11..=13].map(|periods| most_repeats(&tokens, periods)), [2, 3, 1, 0]);
    }
}
