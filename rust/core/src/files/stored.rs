//! Where the bytes of a token file are.

use std::path::Path;
use std::sync::Arc;

use super::Map;
use crate::Result;

/// Bytes `.1` to `.2` of the remote file with the number `.0`.
pub type Request = (u64, u64, u64);
/// Gives the bytes of each request, all asked for at once. Any one serves every remote file.
pub type Fetcher = Arc<dyn Fn(&[Request]) -> Result<Vec<Vec<u8>>> + Send + Sync>;

#[derive(Clone)]
pub struct RemoteFile {
    pub number: u64,
    /// Without credentials.
    pub address: String,
    /// A read of any other version fails.
    pub version: String,
    pub fetcher: Fetcher,
}

#[derive(Clone)]
pub enum Stored {
    Mapped(Arc<Map>),
    /// With the stretches that have been fetched, which rise and do not touch: each one's first byte, and its bytes.
    Remote(Arc<RemoteFile>, Vec<(usize, Vec<u8>)>),
}

impl Stored {
    pub fn map(&self) -> Option<&Map> {
        match self {
            Self::Mapped(map) => Some(map),
            Self::Remote(..) => None,
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Mapped(map) => map.path(),
            Self::Remote(file, _) => Path::new(&file.address),
        }
    }

    /// See [`Map::stamp`].
    pub fn stamp(&self) -> String {
        match self {
            Self::Mapped(map) => map.stamp(),
            Self::Remote(file, _) => format!("{:?}, modified {:?}", file.address, file.version),
        }
    }

    /// Panics for bytes of a remote file that were not fetched, since any answer would be wrong.
    #[inline]
    pub fn bytes(&self, range: std::ops::Range<usize>) -> &[u8] {
        match self {
            Self::Mapped(map) => &map[range],
            Self::Remote(..) if range.is_empty() => &[],
            Self::Remote(_, held) => {
                let (start, bytes) = held[..held.partition_point(|(start, _)| *start <= range.start)]
                    .last()
                    .expect("these bytes were fetched");
                &bytes[range.start - start..range.end - start]
            }
        }
    }
}
