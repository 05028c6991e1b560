//! What a kernel should reproduce.

use congruence_numerics::Op;
use congruence_schema::Backend;

use super::Implementation;

pub(crate) const REFERENCE: &str = "reference";

/// What a kernel should reproduce.
#[derive(Debug, Clone)]
pub(crate) enum Oracle {
    Reference,
    Kernel {
        label: String,
        /// One for each of its ops, all on one backend.
        implementations: Vec<Implementation>,
        /// Whether a config names it, so that a case that it cannot take is the config's mistake.
        required: bool,
    },
}

impl Oracle {
    /// Its name in cells.
    pub(crate) fn label(&self) -> &str {
        match self {
            Self::Reference => REFERENCE,
            Self::Kernel { label, .. } => label,
        }
    }

    pub(crate) fn implementations(&self) -> &[Implementation] {
        match self {
            Self::Reference => &[],
            Self::Kernel { implementations, .. } => implementations,
        }
    }

    pub(crate) fn computes(&self, op: Op) -> bool {
        match self {
            Self::Reference => op.formula().is_some(),
            Self::Kernel { implementations, .. } => {
                implementations.iter().any(|implementation| implementation.op == op.as_str())
            }
        }
    }

    /// Whether it is this very kernel, which could only agree with itself.
    pub(crate) fn is(&self, name: &str, backend: Backend) -> bool {
        self.implementations().first().is_some_and(|it| it.name == name && it.backend == backend)
    }
}
