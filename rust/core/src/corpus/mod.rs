//! A corpus is one addressable sequence of tokens, and where its documents lie.

mod at_hand;
mod delimiters;
mod documents;
mod extracted;
mod idx;
mod sidecars;
mod tokens;

pub use at_hand::at_hand;
pub use delimiters::Delimiters;
pub use documents::{Documents, Table};
pub use extracted::{Block, Extraction};
pub use idx::Idx;
pub use sidecars::{DolmaRows, open_ends};
pub use tokens::{Part, Tokens, Version};
