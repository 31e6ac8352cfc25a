//! A corpus is one addressable sequence of tokens, and where its documents lie.

mod delimiters;
mod documents;
mod idx;
mod tokens;

pub use delimiters::Delimiters;
pub use documents::{Documents, Table};
pub use idx::Idx;
pub use tokens::{Part, Tokens};
