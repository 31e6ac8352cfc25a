//! Where documents begin and end, whichever file says so.

use std::ops::Range;
use std::sync::Arc;

use super::Idx;
use crate::bisect::partition;
use crate::error::check_index;
use crate::files::{Array, Map};
use crate::{Error, Result, group};

/// The documents of one token file.
pub enum Table {
    Idx(Idx),
    /// The position after each document's last token, in rising order.
    Ends(Array),
}

impl Table {
    fn map(&self) -> &Map {
        match self {
            Self::Idx(idx) => idx.map(),
            Self::Ends(ends) => ends.map(),
        }
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Idx(idx) => idx.count(),
            Self::Ends(ends) => ends.size(),
        }
    }

    /// As [`Idx::start`].
    #[inline]
    pub fn start(&self, document: u64) -> u64 {
        match self {
            Self::Idx(idx) => idx.start(document),
            Self::Ends(ends) => document.checked_sub(1).and_then(|before| ends.get(before).ok()).unwrap_or(0),
        }
    }

    fn fetch(&self, documents: &[u64]) -> Result<()> {
        match self {
            Self::Idx(idx) => idx.fetch(documents),
            Self::Ends(ends) => ends.fetch(documents.len(), |at| documents[at].saturating_sub(1)..documents[at] + 1),
        }
    }
}

/// The documents of a corpus: those of its files, one after another.
pub struct Documents {
    tables: Vec<Arc<Table>>,
    /// Each table's first document, then the number of documents.
    first_documents: Vec<u64>,
    first_tokens: Vec<u64>,
}

impl Documents {
    pub fn new(tables: Vec<Arc<Table>>) -> Self {
        let first_documents = group::starts(tables.iter().map(|table| table.count()));
        let first_tokens = group::starts(tables.iter().map(|table| table.start(table.count())));
        Self { tables, first_documents, first_tokens }
    }

    pub fn count(&self) -> u64 {
        self.first_documents[self.tables.len()]
    }

    pub fn tokens(&self) -> u64 {
        self.first_tokens[self.tables.len()]
    }

    /// For messages.
    pub fn name(&self) -> String {
        self.tables.first().map(|table| table.map().name().to_string()).unwrap_or_default()
    }

    /// Changes whenever a document's length may have.
    pub fn stamp(&self) -> String {
        self.tables.iter().map(|table| table.map().stamp()).collect::<Vec<_>>().join("; ")
    }

    /// See [`Map::check_intact`].
    pub fn check_intact(&self) -> Result<()> {
        self.tables.iter().try_for_each(|table| table.map().check_intact())
    }

    /// The position of a document's first token; from `count` on, the number of tokens.
    #[inline]
    pub fn start(&self, document: u64) -> u64 {
        let table = group::owner(&self.first_documents, document);
        let within = self.tables.get(table).map_or(0, |found| found.start(document - self.first_documents[table]));
        self.first_tokens[table].wrapping_add(within)
    }

    #[inline]
    pub fn size(&self, document: u64) -> u64 {
        self.start(document + 1).saturating_sub(self.start(document))
    }

    /// The token positions of each of `documents`.
    pub fn bounds(&self, documents: &[u64]) -> Result<Vec<Range<u64>>> {
        documents.iter().try_for_each(|&document| check_index("document", document, self.count()))?;
        if let [table] = &self.tables[..] {
            table.fetch(documents)?;
            return Ok(documents.iter().map(|&document| table.start(document)..table.start(document + 1)).collect());
        }
        let owned = documents.iter().map(|&document| {
            let table = group::owner(&self.first_documents, document);
            (table, document - self.first_documents[table])
        });
        group::by_key(owned).iter().try_for_each(|(table, documents)| self.tables[*table].fetch(documents))?;
        Ok(documents.iter().map(|&document| self.start(document)..self.start(document + 1)).collect())
    }

    /// Calls `take` with each of `items` and the size of document `first`, `first + 1`, ...
    /// Sizes stop at `u32::MAX`.
    #[inline]
    pub fn with_sizes<T>(&self, first: u64, items: &mut [T], take: impl Fn(&mut T, u64, u32)) {
        if let [table] = &self.tables[..]
            && let Table::Idx(idx) = &**table
        {
            let sizes = idx.sizes(first as usize..first as usize + items.len());
            items
                .iter_mut()
                .zip(sizes)
                .enumerate()
                .for_each(|(at, (item, size))| take(item, first + at as u64, size as u32));
        } else {
            let size = |document| self.size(document).try_into().unwrap_or(u32::MAX);
            items.iter_mut().zip(first..).for_each(|(item, document)| take(item, document, size(document)));
        }
    }

    /// The document that holds the token at `position`.
    pub fn containing(&self, position: u64) -> Result<u64> {
        check_index("token", position, self.tokens())?;
        Ok(partition(1..self.count(), |document| self.start(document) <= position) - 1)
    }

    /// Cuts `tokens` at document boundaries. Empty documents give no piece.
    pub fn split(&self, mut tokens: Range<u64>) -> Result<Vec<(u64, Range<u64>)>> {
        self.check_intact()?;
        let mut pieces = Vec::new();
        while !tokens.is_empty() {
            let document = self.containing(tokens.start)?;
            let stop = self.start(document + 1).min(tokens.end);
            if stop <= tokens.start {
                return Err(Error::Invalid(format!("{} has changed since it was opened. Open it again", self.name())));
            }
            pieces.push((document, tokens.start..stop));
            tokens.start = stop;
        }
        Ok(pieces)
    }
}
