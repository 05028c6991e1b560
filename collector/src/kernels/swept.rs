//! A sweep as a case: every bit pattern of a dtype.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use congruence_numerics::Patterns;
use congruence_schema::{Attributes, RuntimeCell, SWEEP};

use super::Given;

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
    /// The shape of its input, and its attributes, as its cells have them.
    pub(crate) fn case(&self) -> (BTreeMap<String, Vec<usize>>, Attributes) {
        let mut attributes = self.template.call.attributes().clone();
        attributes.insert(SWEEP.to_owned(), self.part.as_str().into());
        let name = self.template.call.op().signature().inputs[0].name.to_owned();
        ([(name, vec![self.patterns.count()])].into(), attributes)
    }

    pub(crate) fn describe(&self, cell: &mut RuntimeCell) {
        (cell.inputs, cell.attributes) = self.case();
        cell.dtype = Some(self.patterns.dtype());
        cell.shape = Some(self.patterns.count().to_string());
    }
}
