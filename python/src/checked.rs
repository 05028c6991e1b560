//! One comparison, and its result.

use congruence_numerics::{self as numerics, Check, Ensemble, Tolerance};
use congruence_schema::{Flag, Guard, Verdict};
use pyo3::prelude::*;

use crate::call::Call;
use crate::error::refused;
use crate::tensor::Tensor;
use crate::threads::detached;

/// Truth, the samples' errors, and the drift.
type Evaluations<'py> = (PyRef<'py, Tensor>, Vec<PyRef<'py, Tensor>>, Option<PyRef<'py, Tensor>>);

#[pyfunction]
#[pyo3(signature = (reference, candidate, *, call=None, ensemble=None, tolerance=None, rerun=None, hashed=false, diagnosed=true))]
#[allow(clippy::too_many_arguments)]
pub fn check(
    py: Python<'_>,
    reference: &Tensor,
    candidate: &Tensor,
    call: Option<&Call>,
    ensemble: Option<Evaluations<'_>>,
    tolerance: Option<&str>,
    rerun: Option<&Tensor>,
    hashed: bool,
    diagnosed: bool,
) -> PyResult<Checked> {
    let samples = Vec::from_iter(ensemble.iter().flat_map(|it| &it.1).map(|it| it.0.clone()));
    let mut check = Check::new(&reference.0, &candidate.0);
    if call.is_some() || ensemble.is_some() || reference.0.dtype() != candidate.0.dtype() {
        numerics::element_count(candidate.0.shape()).map_err(refused)?;
    }
    if let Some((truth, _, drift)) = &ensemble {
        let drift = drift.as_ref().map(|drift| &drift.0);
        check = check.among(Ensemble { truth: &truth.0, samples: &samples, drift });
    }
    if let Some(tolerance) = tolerance {
        check = check.within(tolerance.parse::<Tolerance>().map_err(refused)?);
    }
    check = call.map_or(check, |call| check.of(&call.0));
    check = rerun.map_or(check, |rerun| check.rerun(&rerun.0));
    check = if hashed { check } else { check.unhashed() };
    check = if diagnosed { check } else { check.undiagnosed() };
    detached(py, || check.run())?.map(Checked).map_err(refused)
}

#[pyfunction]
pub fn plainly_agree(
    py: Python<'_>,
    reference: &Tensor,
    candidate: &Tensor,
    tolerance: Option<&str>,
) -> PyResult<Option<&'static str>> {
    let tolerance = tolerance.map(str::parse).transpose().map_err(refused)?;
    let outcome = detached(py, || numerics::plainly_agree(&reference.0, &candidate.0, tolerance))?;
    Ok(outcome.map(|outcome| outcome.as_str()))
}

#[pyclass(module = "congruence._core")]
pub struct Checked(numerics::Checked);

#[pymethods]
impl Checked {
    #[staticmethod]
    fn error(reason: String) -> Self {
        Self(numerics::Checked::unmeasured(Verdict::error(reason)))
    }

    #[getter]
    fn agrees(&self) -> bool {
        self.0.agrees()
    }

    #[getter]
    fn outcome(&self) -> &'static str {
        self.0.verdict().outcome().as_str()
    }

    #[getter]
    fn word(&self) -> &'static str {
        self.0.word()
    }

    #[getter]
    fn headline(&self) -> String {
        self.0.headline()
    }

    #[getter]
    fn cause(&self) -> Option<&str> {
        self.0.verdict().causes.first().map(|first| &*first.cause)
    }

    #[getter]
    fn diverged_count(&self) -> Option<u64> {
        self.0.verdict().diverged_count
    }

    #[getter]
    fn relative_error(&self) -> f64 {
        self.0.relative_error
    }

    fn has(&self, flag: &str) -> PyResult<bool> {
        Ok(self.0.verdict().flags.contains(&flag.parse::<Flag>().map_err(refused)?))
    }

    fn note(&mut self, note: String) {
        self.0.cell.verdict.notes.push(note);
    }

    fn guard(&mut self, guard: &str, tripped: Option<String>) -> PyResult<()> {
        self.0.cell.verdict.guard(guard.parse::<Guard>().map_err(refused)?, tripped, false);
        Ok(())
    }

    fn json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0.cell).map_err(refused)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}
