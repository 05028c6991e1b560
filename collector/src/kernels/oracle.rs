//! What a kernel should reproduce.

use congruence_numerics::Op;
use congruence_schema::Backend;

use super::Implementation;

pub(crate) const REFERENCE: &str = "reference";

/// What a kernel should reproduce.
#[derive(Debug, Clone, Default)]
pub(crate) struct Oracle {
    /// Its name in cells.
    pub label: String,
    /// One for each of its ops, all on one backend. The reference has none.
    pub implementations: Vec<Implementation>,
    /// Whether a config names it, so that a case that it cannot take is the config's mistake.
    pub required: bool,
    /// What its bits depend on, once its worker has started.
    pub version: Option<String>,
}

impl Oracle {
    pub(crate) fn reference() -> Self {
        Self { label: REFERENCE.to_owned(), ..Self::default() }
    }

    pub(crate) fn is_reference(&self) -> bool {
        self.label == REFERENCE
    }

    pub(crate) fn computes(&self, op: Op) -> bool {
        (self.is_reference() && op.formula().is_some())
            || self.implementations.iter().any(|it| it.op == op.as_str())
    }

    /// Whether it is this very kernel, which could only agree with itself.
    pub(crate) fn is(&self, name: &str, backend: Backend) -> bool {
        self.implementations.iter().any(|it| it.is(name, backend))
    }
}
