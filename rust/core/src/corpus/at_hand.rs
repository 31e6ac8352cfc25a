//! Brings tokens of remote files into memory. Local ones are always at hand.

use std::borrow::Cow;
use std::ops::Range;

use super::Tokens;
use crate::files::Stored;
use crate::order::Places;
use crate::resources::check_memory;
use crate::{Error, Result, group};

/// `sources` such that [`Tokens::bytes`] can give `ranges`, each of which names its source. What is
/// remote is fetched all at once.
pub fn at_hand<'a>(
    sources: &[&'a Tokens],
    ranges: impl Iterator<Item = (usize, Range<u64>)>,
) -> Result<Vec<Cow<'a, Tokens>>> {
    let mut held: Vec<Cow<Tokens>> = sources.iter().map(|&source| Cow::Borrowed(source)).collect();
    let (mut requests, mut owners, mut fetcher) = (Vec::new(), Vec::new(), None);
    for (source, ranges) in group::by_key(ranges.filter(|(source, _)| sources[*source].is_remote())) {
        let tokens = sources[source];
        ranges.iter().try_for_each(|range| tokens.check_range(range))?;
        let pieces = ranges.into_iter().flat_map(|range| tokens.pieces(range));
        for (part, bytes) in group::by_key(pieces.map(|(part, bytes)| (part, bytes.start as u64..bytes.end as u64))) {
            if let Stored::Remote(file, _) = &tokens.parts[part].0 {
                fetcher = Some(&file.fetcher);
                for range in Places::new(bytes).all() {
                    requests.push((file.number, range.start, range.end));
                    owners.push((source, part));
                }
            }
        }
    }
    let Some(fetcher) = fetcher else { return Ok(held) };
    check_memory("Fetching tokens", 3 * requests.iter().map(|(_, start, stop)| stop - start).sum::<u64>())?;
    for (((source, part), &(_, start, stop)), bytes) in owners.into_iter().zip(&requests).zip(fetcher(&requests)?) {
        if bytes.len() as u64 != stop - start {
            return Err(Error::damaged(sources[source].parts[part].0.path(), "gave other bytes than were asked for"));
        }
        if let Stored::Remote(_, stretches) = &mut held[source].to_mut().parts[part].0 {
            stretches.push((start as usize, bytes));
        }
    }
    Ok(held)
}

impl Tokens {
    /// [`at_hand`] for this source alone.
    pub fn with(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Result<Cow<'_, Self>> {
        if !self.is_remote() {
            return Ok(Cow::Borrowed(self));
        }
        Ok(at_hand(&[self], ranges.into_iter().map(|range| (0, range)))?.remove(0))
    }

    /// For work that reads single tokens all over.
    pub fn require_local(&self, work: &str) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        Err(Error::Invalid(format!("{work} needs {} on this machine. Copy it here first", self.name())))
    }
}
