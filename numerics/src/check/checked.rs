//! What one check found.

use congruence_schema::{Backend, RuntimeCell, Verdict};

use super::distance::Distance;
use crate::ErrorMap;

/// What a [`Check`](super::Check) found. It displays as the report that `congruence check` prints.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a failed check does not panic; assert on `agrees`"]
pub struct Checked {
    /// The result as a runtime cell.
    pub cell: RuntimeCell,
    /// Where the differences lie, if there are any.
    pub map: Option<ErrorMap>,
    /// The root mean square of the difference, over that of the reference.
    pub relative_error: f64,
    /// The note that says which limit of `scaled` it missed.
    pub(super) missed: Option<String>,
    /// Of a dump's float tensor that fails by itself.
    pub(super) distance: Option<Distance>,
}

/// A recorded cell, to be printed. It has no map, and its relative error is not known.
impl From<RuntimeCell> for Checked {
    fn from(cell: RuntimeCell) -> Self {
        Self { cell, map: None, relative_error: f64::NAN, missed: None, distance: None }
    }
}

impl Checked {
    /// A cell with a verdict, and as yet nothing on what was compared.
    pub fn unmeasured(verdict: Verdict) -> Self {
        let cell = RuntimeCell {
            op: None,
            kernel: "candidate".to_owned(),
            variant: None,
            backend: Backend::Cpu,
            device: None,
            driver: None,
            software_device: false,
            dtype: None,
            shape: None,
            inputs: Default::default(),
            attributes: Default::default(),
            suite: None,
            seed: None,
            oracle: "reference".to_owned(),
            oracle_version: None,
            verdict,
        };
        Self { relative_error: 0.0, ..cell.into() }
    }

    /// The status, the figures and the causes.
    pub fn verdict(&self) -> &Verdict {
        &self.cell.verdict
    }

    /// Whether the candidate has the reference's bits or meets the tolerance, and nothing shows or
    /// suggests that it is wrong.
    pub fn agrees(&self) -> bool {
        self.verdict().agrees()
    }
}
