//! `tokenreel._core`: the core crate as Python sees it. `_core.pyi` gives the types.

mod call;
mod corpus;
mod decode;
mod order;
mod rows;
mod search;
mod survey;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::corpus::{Documents, DolmaRows, Table, Tokens};
    #[pymodule_export]
    use crate::decode::{ByteTable, token_list_json, unknown_id};
    #[pymodule_export]
    use crate::order::{Order, pcg_permutation};
    #[pymodule_export]
    use crate::rows::{Reader, Rows, check_memory, most_repeats, threads};
    #[pymodule_export]
    use crate::search::{Ledger, SearchStore, SuffixArray, open_ends, scan};
    #[pymodule_export]
    use crate::survey::{join_surveys, survey, trim};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "the name is Python's")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
