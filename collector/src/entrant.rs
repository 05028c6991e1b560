//! One kernel on one op, whether it is built in or a user's.

use std::borrow::Cow;
use std::sync::Arc;

use congruence_numerics::{Library, Tensor, Tolerance};
use congruence_runners::{Invocation, Kernel, Program, Task};
use congruence_schema::{Backend, Hash, Variant};

use crate::own::{Body, Initial, OwnKernel, Provenance};

#[derive(Debug, Clone)]
pub(crate) struct Entrant {
    pub name: String,
    pub op: String,
    pub backend: Backend,
    pub variant: Option<Variant>,
    origin: Origin,
}

#[derive(Debug, Clone)]
enum Origin {
    BuiltIn(Box<Program>),
    Own(Arc<OwnKernel>),
}

/// An entrant whose files have been read.
pub(crate) struct Ready<'a> {
    pub entrant: &'a Entrant,
    /// The error is the `reason` of each of its cells.
    pub program: Result<Cow<'a, Program>, String>,
    pub source_sha256: Option<Hash>,
    /// Of a user's kernel.
    pub provenance: Option<Provenance>,
}

impl Ready<'_> {
    pub(crate) fn fits(&self, backend: Backend, op: &str) -> bool {
        self.entrant.backend == backend && self.entrant.op == op
    }
}

impl From<Kernel> for Entrant {
    fn from(Kernel { name, op, backend, variant, program }: Kernel) -> Self {
        let origin = Origin::BuiltIn(Box::new(program));
        Self { name, op: op.to_string(), backend, variant, origin }
    }
}

impl Entrant {
    /// One for each op of a user's kernel.
    pub(crate) fn all_of(kernel: &Arc<OwnKernel>) -> Vec<Self> {
        let entrant = |op: &str| Self {
            name: kernel.name.clone(),
            op: op.to_owned(),
            backend: kernel.backend,
            variant: None,
            origin: Origin::Own(kernel.clone()),
        };
        kernel.ops().map(entrant).collect()
    }

    pub(crate) fn own(&self) -> Option<&OwnKernel> {
        match &self.origin {
            Origin::BuiltIn(_) => None,
            Origin::Own(kernel) => Some(kernel),
        }
    }

    /// How to start its worker, unless that is one of its backend's.
    pub(crate) fn invocation(&self) -> Option<&Invocation> {
        match &self.own()?.body {
            Body::Command { invocation, .. } => Some(invocation),
            _ => None,
        }
    }

    pub(crate) fn ready(&self) -> Ready<'_> {
        let loaded = match &self.origin {
            Origin::BuiltIn(program) => Ok((Cow::Borrowed(&**program), None)),
            Origin::Own(kernel) => kernel.body.load().map(|it| (Cow::Owned(it.0), it.1)),
        };
        let source_sha256 = loaded.as_ref().ok().and_then(|(_, hash)| *hash);
        let (program, provenance) =
            (loaded.map(|(program, _)| program), self.own().map(OwnKernel::provenance));
        Ready { entrant: self, program, source_sha256, provenance }
    }

    /// Why it cannot compute a task, if it cannot, as a clause.
    pub(crate) fn refusal(&self, task: &dyn Task) -> Option<String> {
        self.own()?.job(&self.op)?.refusal(task)
    }

    /// What its output holds before it runs. The error is a sentence.
    pub(crate) fn initial(&self, task: &dyn Task) -> Result<Tensor, String> {
        let initial = self.own().map_or(&Initial::Poison, |kernel| &kernel.initial);
        initial.tensor(task).map_err(|why| format!("`initial` does not fit this case: {why}."))
    }

    pub(crate) fn starts_poisoned(&self) -> bool {
        self.own().is_none_or(|kernel| kernel.initial == Initial::Poison)
    }

    /// What it is held to, unless that is the default. `strict` promises the reference's bits, and
    /// no other oracle's.
    pub(crate) fn promise(&self, against_reference: bool) -> Option<Tolerance> {
        match (self.variant, self.backend) {
            (Some(Variant::Strict), _) if against_reference => Some(Tolerance::Exact),
            // Metal's kernels are WGSL too.
            (Some(Variant::Native), Backend::Webgpu | Backend::Metal) => {
                Some(Tolerance::Bound(Library::Wgsl))
            }
            _ => self.own()?.tolerance,
        }
    }

    /// Whether it claims the same bits on every run and in every batch.
    pub(crate) fn is_invariant(&self) -> bool {
        self.own().map_or(self.variant == Some(Variant::Strict), |kernel| kernel.invariant)
    }
}
