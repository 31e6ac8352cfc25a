//! How repetitive a sample is.

use std::ops::RangeInclusive;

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
