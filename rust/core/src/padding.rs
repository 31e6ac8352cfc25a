//! Rows of tokens that are padded at either end.

use crate::{Error, Result};

/// For each row, where it starts and stops without the `pad` at its ends, and how many are left
/// inside. Row `r` is `values[offsets[r]..offsets[r + 1]]`.
pub fn trim(values: &[i64], offsets: &[i64], pad: i64) -> Result<Vec<[i64; 3]>> {
    let trimmed = |bounds: &[i64]| {
        let row = values.get(bounds[0] as usize..bounds[1] as usize);
        let row = row.ok_or_else(|| Error::Invalid("a row lies outside its column".into()))?;
        let stop = row.iter().rposition(|&id| id != pad).map_or(0, |last| last + 1);
        let start = row[..stop].iter().take_while(|&&id| id == pad).count();
        let inside = row[start..stop].iter().filter(|&&id| id == pad).count();
        Ok([bounds[0] + start as i64, bounds[0] + stop as i64, inside as i64])
    };
    offsets.windows(2).map(trimmed).collect()
}
