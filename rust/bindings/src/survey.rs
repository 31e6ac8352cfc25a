//! What the checks ask of the core.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use tokenreel_core::padding;
use tokenreel_core::survey::{Chunk, Found, Survey, Tally};

use crate::call::call;
use crate::corpus::{Documents, Tokens};

type Counted = (u64, Vec<(u64, u64, i128)>);
/// What a stretch shows, as plain values that can go between machines.
type Plain = (u64, [Counted; 5], Vec<u64>, Vec<u64>, Vec<(u64, u64, i128)>);

fn plain(Chunk { found, cuts, uniform }: Chunk) -> Plain {
    let tallies = [found.unknown_ids, found.zeros, found.repeats, found.undelimited, found.stray_delimiters];
    let uniform = uniform.into_iter().map(|(groups, id)| (groups.start, groups.end, id)).collect();
    (found.delimiters, tallies.map(|tally| (tally.count, tally.places)), found.lengths, cuts, uniform)
}

fn chunk((delimiters, tallies, lengths, cuts, uniform): Plain) -> Chunk {
    let [unknown_ids, zeros, repeats, undelimited, stray_delimiters] =
        tallies.map(|(count, places)| Tally { count, places });
    let found = Found { delimiters, unknown_ids, zeros, repeats, undelimited, stray_delimiters, lengths };
    Chunk { found, cuts, uniform: uniform.into_iter().map(|(start, stop, id)| (start..stop, id)).collect() }
}

#[derive(FromPyObject)]
pub struct Settings<'py> {
    tokens: PyRef<'py, Tokens>,
    file_ends: Vec<u64>,
    documents: Option<PyRef<'py, Documents>>,
    highest_id: u64,
    delimiters: (Option<i64>, Option<i64>),
    filler: Option<i64>,
    has_turns: bool,
}

impl Settings<'_> {
    fn survey(&self) -> Survey<'_> {
        let Self { highest_id, delimiters: (eos, bos), filler, has_turns, .. } = *self;
        let documents = self.documents.as_ref().map(|documents| &*documents.0);
        Survey {
            tokens: &self.tokens.0,
            file_ends: &self.file_ends,
            documents,
            highest_id,
            eos,
            bos,
            filler,
            has_turns,
        }
    }
}

#[pyfunction]
pub fn survey(py: Python<'_>, settings: Settings<'_>, start: u64, stop: u64) -> PyResult<Plain> {
    let survey = settings.survey();
    call(py, |watcher| survey.of(start..stop, watcher)).map(plain)
}

#[pyfunction]
pub fn join_surveys(
    py: Python<'_>,
    settings: Settings<'_>,
    parts: Vec<Plain>,
) -> PyResult<(u64, [Counted; 5], Vec<u64>)> {
    let survey = settings.survey();
    let found = call(py, |_| survey.total(parts.into_iter().map(chunk)))?;
    let (delimiters, tallies, lengths, ..) = plain(Chunk { found, ..Chunk::default() });
    Ok((delimiters, tallies, lengths))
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
