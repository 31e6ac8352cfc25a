//! What the checks ask of the core.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use tokenreel_core::padding;
use tokenreel_core::survey::{Survey, Tally};

use crate::call::call;
use crate::corpus::{Documents, Tokens};

type Counted = (u64, Vec<(u64, u64, i128)>);

#[pyclass(frozen, get_all, module = "tokenreel._core")]
pub struct Surveyed {
    delimiters: u64,
    unknown_ids: Counted,
    zeros: Counted,
    repeats: Counted,
    undelimited: Counted,
    stray_delimiters: Counted,
    lengths: Vec<u64>,
}

#[pyfunction]
pub fn survey(
    py: Python<'_>,
    tokens: &Tokens,
    file_ends: Vec<u64>,
    documents: Option<&Documents>,
    highest_id: u64,
    eos_and_bos: (Option<i64>, Option<i64>),
    filler_and_turns: (Option<i64>, bool),
) -> PyResult<Surveyed> {
    let ((eos, bos), documents) = (eos_and_bos, documents.map(|documents| &*documents.0));
    let (filler, has_turns) = filler_and_turns;
    let survey =
        Survey { tokens: &tokens.0, file_ends: &file_ends, documents, highest_id, eos, bos, filler, has_turns };
    let found = call(py, |watcher| survey.run(watcher))?;
    let counted = |tally: Tally| (tally.count, tally.places);
    Ok(Surveyed {
        delimiters: found.delimiters,
        unknown_ids: counted(found.unknown_ids),
        zeros: counted(found.zeros),
        repeats: counted(found.repeats),
        undelimited: counted(found.undelimited),
        stray_delimiters: counted(found.stray_delimiters),
        lengths: found.lengths,
    })
}

#[pyfunction]
pub fn trim<'py>(
    py: Python<'py>,
    values: PyReadonlyArray1<'py, i64>,
    offsets: PyReadonlyArray1<'py, i64>,
    pad: i64,
) -> PyResult<Bound<'py, PyArray2<i64>>> {
    let (values, offsets) = (values.as_slice()?, offsets.as_slice()?);
    let rows = call(py, |_| padding::trim(values, offsets, pad))?;
    let count = rows.len();
    PyArray1::from_vec(py, rows.into_flattened()).reshape([count, 3])
}
