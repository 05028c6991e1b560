//! The inputs of one case, before and after they are drawn.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use congruence_numerics::{Call, Case, Patterns};
use congruence_schema::{Dtype, FILES, Hash, RuntimeCell, SWEEP, Suite, Variant};
use serde_json::json;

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
    pub(crate) fn op(&self) -> &'static str {
        match self {
            Self::Drawn(case) => case.op().as_str(),
            Self::Read { .. } | Self::Swept(_) => self.given().call.op().as_str(),
        }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        match self {
            Self::Drawn(case) => case.dtype(),
            Self::Read { .. } | Self::Swept(_) => self.given().call.cell_dtype(),
        }
    }

    /// Whether a kernel of this variant is run on it.
    pub(crate) fn suits(&self, variant: Option<Variant>) -> bool {
        if let Self::Drawn(case) = self { case.suits(variant) } else { true }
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
        let mut cell = RuntimeCell::default();
        self.describe(&self.blank(), &mut cell);
        // A drawn case's blank is in f32, whatever the case's own dtype.
        case_of(&RuntimeCell { op: Some(self.op().to_owned()), dtype: Some(self.dtype()), ..cell })
    }

    /// Fills in the fields of a cell that say which case it is of.
    pub(crate) fn describe(&self, Given { call, .. }: &Given, cell: &mut RuntimeCell) {
        if let Self::Swept(swept) = self {
            return swept.describe(cell);
        }
        (cell.dtype, cell.shape) = (Some(call.cell_dtype()), Some(call.shape_text()));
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

/// How far a plan's sweeps have come. Any thread may read it.
#[derive(Debug, Default)]
pub struct SweepProgress {
    done: AtomicU64,
    pub(crate) planned: AtomicU64,
    pub(crate) abandoned: AtomicBool,
}

impl SweepProgress {
    /// The inputs that have been judged or given up, and how many there are in all.
    pub fn inputs(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.planned.load(Ordering::Relaxed))
    }

    pub(crate) fn advance(&self, inputs: usize) {
        self.done.fetch_add(inputs as u64, Ordering::Relaxed);
    }

    /// Nobody waits for the cells any more.
    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}

/// The sweep of one op in one dtype, which its kernels share.
#[derive(Debug, Clone)]
pub(crate) struct Swept {
    /// A call of the shape that a kernel is run on.
    pub template: Arc<Given>,
    pub patterns: Patterns,
    /// `all`, or a shard's `I/N`.
    pub part: String,
    pub progress: Arc<SweepProgress>,
}

impl Swept {
    pub(crate) fn describe(&self, cell: &mut RuntimeCell) {
        let (call, count) = (&self.template.call, self.patterns.count());
        cell.inputs = [(call.op().signature().inputs[0].name.to_owned(), vec![count])].into();
        cell.attributes = call.stated_attributes();
        cell.attributes.insert(SWEEP.to_owned(), self.part.as_str().into());
        (cell.dtype, cell.shape) = (Some(self.patterns.dtype()), Some(count.to_string()));
    }
}
