//! The inputs of one case, before and after they are drawn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use congruence_numerics::{Call, Case, Patterns};
use congruence_schema::{Dtype, FILES, Hash, RuntimeCell, Suite};
use serde_json::json;

use super::Swept;

#[derive(Debug, Clone)]
pub(crate) enum Sample {
    Drawn(Case),
    /// From a user's files, with what was assumed in reading them.
    Read {
        given: Arc<Given>,
        files: String,
        notes: Vec<String>,
    },
    /// Every bit pattern, which is run a stretch at a time.
    Swept(Swept),
}

/// What every kernel of a case is given.
#[derive(Debug)]
pub(crate) struct Given {
    pub call: Call,
    /// One row as a call of its own, and where it lies in the whole output.
    pub alone: Option<Box<(Call, Range<usize>)>>,
}

impl Sample {
    pub(crate) fn op(&self) -> &str {
        match self {
            Self::Drawn(case) => case.op().as_str(),
            Self::Read { given, .. } | Self::Swept(Swept { template: given, .. }) => {
                given.call.op().as_str()
            }
        }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        match self {
            Self::Drawn(case) => case.dtype(),
            Self::Read { given, .. } | Self::Swept(Swept { template: given, .. }) => {
                given.call.dtype()
            }
        }
    }

    pub(crate) fn swept(&self) -> Option<&Swept> {
        if let Self::Swept(swept) = self { Some(swept) } else { None }
    }

    /// The suite and the seed, if it is drawn.
    pub(crate) fn drawing(&self) -> Option<(Suite, u64)> {
        match self {
            Self::Drawn(case) => Some((case.suite(), case.seed())),
            Self::Read { .. } | Self::Swept(_) => None,
        }
    }

    pub(crate) fn given(&self) -> Arc<Given> {
        match self {
            Self::Drawn(case) => Arc::new(Given::of(case.call())),
            Self::Read { given, .. } | Self::Swept(Swept { template: given, .. }) => given.clone(),
        }
    }

    /// A call with its shapes and attributes, for which nothing is drawn.
    pub(crate) fn blank(&self) -> Arc<Given> {
        match self {
            Self::Drawn(case) => Arc::new(Given { call: case.blank(), alone: None }),
            Self::Read { given, .. } | Self::Swept(Swept { template: given, .. }) => given.clone(),
        }
    }

    /// Which case it is, whatever the seed. It draws nothing, and is the [`case_of`] its cells.
    pub(crate) fn case(&self) -> Hash {
        let blank = self.blank();
        let shapes = blank.call.inputs().map(|(it, x)| (it.into(), x.shape().into()));
        let mut inputs: BTreeMap<String, Vec<usize>> = shapes.collect();
        let mut attributes = blank.call.cell_attributes();
        match self {
            Self::Read { files, .. } => {
                drop(attributes.insert(FILES.into(), files.as_str().into()))
            }
            Self::Swept(swept) => (inputs, attributes) = swept.case(),
            _ => {}
        }
        let suite = self.drawing().map(|(suite, _)| suite);
        Hash::of(json!([self.op(), self.dtype(), suite, inputs, attributes]).to_string())
    }

    /// Fills in the fields of a cell that say which case it is of.
    pub(crate) fn describe(&self, given: &Given, cell: &mut RuntimeCell) {
        let Given { call, .. } = given;
        (cell.dtype, cell.shape) = (Some(call.dtype()), Some(call.shape_text()));
        cell.inputs = call.inputs().map(|(name, x)| (name.into(), x.shape().into())).collect();
        cell.attributes = call.cell_attributes();
        (cell.suite, cell.seed) = self.drawing().unzip();
        if let Self::Read { files, notes, .. } = self {
            cell.attributes.insert(FILES.to_owned(), files.as_str().into());
            cell.verdict.notes.extend_from_slice(notes);
        }
    }
}

/// Which case a cell is of, whatever the seed.
pub(crate) fn case_of(cell: &RuntimeCell) -> Hash {
    Hash::of(json!([cell.op, cell.dtype, cell.suite, cell.inputs, cell.attributes]).to_string())
}

impl Given {
    pub(crate) fn of(call: Call) -> Self {
        Self { alone: call.row_alone().map(Box::new), call }
    }

    /// A call of one input, with that input's place filled by bit patterns.
    pub(crate) fn on_patterns(&self, patterns: Patterns) -> Call {
        let x = patterns.tensor(self.call.first_input().shape()).expect("a tensor has that shape");
        self.call.on_input(x).expect("the op is unary")
    }
}
