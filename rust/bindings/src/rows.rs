//! Reading samples: an order joined with its sources.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::prelude::*;
use tokenreel_core::error::check_index;
use tokenreel_core::{gather, order, repetition, resources};

use crate::call::{call, to_python};
use crate::corpus::Tokens;
use crate::order::Order;
use crate::search::pairs;

#[pyclass(frozen, module = "tokenreel._core")]
pub struct Reader(pub gather::Reader);

/// Sample numbers, or samples that have been located.
#[derive(FromPyObject)]
pub enum Samples<'py> {
    Numbers(PyReadonlyArray1<'py, u64>),
    Located(PyRef<'py, Rows>),
}

impl Samples<'_> {
    pub fn get(&self) -> PyResult<gather::Samples<'_>> {
        Ok(match self {
            Self::Numbers(numbers) => gather::Samples::Numbers(numbers.as_slice()?),
            Self::Located(rows) => gather::Samples::Located(&rows.0),
        })
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(order: &Order, sources: Vec<PyRef<'_, Tokens>>, width: usize, zeroed: Option<i64>) -> Self {
        let sources = sources.iter().map(|source| source.0.clone()).collect();
        Self(gather::Reader { order: order.0.clone(), sources, width, zeroed })
    }

    fn tally(&self, py: Python<'_>, start: u64, stop: u64) -> PyResult<Vec<u64>> {
        let (order, mut counts) = (&self.0.order, vec![0; self.0.sources.len()]);
        call(py, |watcher| order.tally(start..stop.min(order.count()), &mut counts, watcher))?;
        Ok(counts)
    }

    fn locate(&self, py: Python<'_>, samples: PyReadonlyArray1<'_, u64>) -> PyResult<Rows> {
        let samples = samples.as_slice()?;
        call(py, |watcher| order::locate(&*self.0.order, samples, watcher)).map(Rows)
    }

    fn samples_with<'py>(
        &self,
        py: Python<'py>,
        places: Vec<PyReadonlyArray2<'py, u64>>,
        corpus_of: Vec<usize>,
        stop: u64,
        is_exact: bool,
    ) -> PyResult<Bound<'py, PyArray1<u64>>> {
        let listed = |table| Ok(order::Places::new(pairs(table)?.map(|(start, stop)| start..stop).collect()));
        let places: Vec<order::Places> = places.iter().map(listed).collect::<PyResult<_>>()?;
        let invert = if is_exact { order::holders } else { order::candidates };
        let samples = call(py, |watcher| {
            invert(&*self.0.order, &Vec::from_iter(corpus_of.iter().map(|&corpus| &places[corpus])), 0..stop, watcher)
        });
        Ok(PyArray1::from_vec(py, samples?))
    }

    fn repetition<'py>(&self, py: Python<'py>, samples: Samples<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let samples = samples.get()?;
        Ok(PyArray1::from_vec(py, call(py, |watcher| repetition::repeated_shares(&self.0, samples, watcher))?))
    }

    fn gather(
        &self,
        py: Python<'_>,
        samples: Samples<'_>,
        dtype: &str,
        mut output: PyReadwriteArray1<'_, u8>,
    ) -> PyResult<()> {
        let (samples, output) = (samples.get()?, output.as_slice_mut()?);
        call(py, |watcher| self.0.gather(samples, dtype.parse()?, output, watcher))
    }
}

#[pyclass(frozen, module = "tokenreel._core")]
pub struct Rows(pub order::Located);

type Span = (u32, Option<u32>, u64, u64);

#[pymethods]
impl Rows {
    fn spans(&self, row: usize) -> PyResult<Vec<Span>> {
        let spans = self.row(row)?.iter();
        Ok(spans.map(|span| (span.source, span.document, span.tokens.start, span.tokens.end)).collect())
    }

    fn span_table<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let located = &self.0;
        let spans = (0..located.samples()).flat_map(|row| located.sample(row).iter().map(move |span| (row, span)));
        let cells: Vec<i64> = spans
            .flat_map(|(row, span)| {
                let document = span.document.map_or(-1, i64::from);
                [row as i64, span.source.into(), document, span.tokens.start as i64, span.tokens.end as i64]
            })
            .collect();
        let spans = cells.len() / 5;
        PyArray1::from_vec(py, cells).reshape([spans, 5])
    }

    fn only(&self, row: usize) -> PyResult<Self> {
        let mut located = order::Located::default();
        located.push_sample(self.row(row)?.iter().cloned());
        Ok(Self(located))
    }
}

impl Rows {
    fn row(&self, row: usize) -> PyResult<&[order::Span]> {
        check_index("row", row as u64, self.0.samples() as u64).map_err(to_python)?;
        Ok(self.0.sample(row))
    }
}

#[pyfunction]
pub fn check_memory(job: &str, needed: u128) -> PyResult<()> {
    resources::check_memory(job, needed.try_into().unwrap_or(u64::MAX)).map_err(to_python)
}

#[pyfunction]
pub fn most_repeats(
    py: Python<'_>,
    tokens: PyReadonlyArray1<'_, i64>,
    min_period: usize,
    max_period: usize,
) -> PyResult<usize> {
    let tokens = tokens.as_slice()?;
    call(py, |_| Ok(repetition::most_repeats(tokens, min_period..=max_period)))
}

#[pyfunction]
pub fn threads() -> usize {
    tokenreel_core::task::threads()
}
