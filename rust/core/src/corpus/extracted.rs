//! Documents that are not stored as plain tokens, copied into the cache to be mapped.

use std::path::PathBuf;

use crate::Result;
use crate::files::{ArrayWriter, Key, Map, Recipe};
use crate::resources::Needs;
use crate::task::Task;

/// The stored form of some documents' tokens, and each one's length.
pub type Block = (Vec<u8>, Vec<u64>);

/// Makes the tokens' bytes, and the documents' ends.
pub struct Extraction<'a> {
    pub files: &'a [Map],
    /// Whatever else decides the tokens.
    pub settings: &'a str,
    pub documents: u64,
    pub next_block: &'a (dyn Fn() -> Result<Option<Block>> + Sync),
}

impl Recipe<2> for Extraction<'_> {
    const FILES: [&'static str; 2] = ["tokens.npy", "ends.npy"];

    fn key(&self) -> Key {
        let key = self.files.iter().fold(Key::new("column"), |key, file| key.with("table", file.stamp()));
        key.with("settings", self.settings)
    }

    fn job(&self) -> String {
        format!("Reading the tokens of {} rows", self.documents)
    }

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn work(&self) -> u64 {
        self.documents
    }

    fn write(&self, [tokens, ends]: &[PathBuf; 2], task: &Task) -> Result<()> {
        let (mut tokens, mut ends, mut end) = (ArrayWriter::create(tokens)?, ArrayWriter::create(ends)?, 0);
        while let Some((bytes, mut lengths)) = (self.next_block)()? {
            for length in &mut lengths {
                end += *length;
                *length = end;
            }
            tokens.append(&bytes)?;
            ends.append(&lengths)?;
            task.advance(lengths.len())?;
        }
        self.files.iter().try_for_each(Map::check_intact)?;
        tokens.finish()?;
        ends.finish()
    }
}
