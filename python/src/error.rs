//! The judge's errors as Python's.

use pyo3::PyErr;
use pyo3::exceptions::PyValueError;

/// A refusal, with the message that the command gives.
pub(crate) fn refused(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
