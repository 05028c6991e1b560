//! The migration axis: one emitted kernel under two generators.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Claim, Id, Outcome, RuntimeCell, Variant};

/// One emitted kernel under the old generator against the same kernel under the new one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationCell {
    /// The canonical op name; null for a kernel whose name maps to none.
    pub op: Option<String>,
    /// The kernel's name.
    pub kernel: String,
    /// The name of the comparison, such as `wgsl`, `msl` or that of a `[[migration]]`.
    pub generator: String,
    /// What the old side is.
    pub before_label: String,
    /// What the new side is.
    pub after_label: String,
    /// The hash of the old text, if there was one.
    pub before_sha256: Option<String>,
    /// The hash of the new text, if there is one.
    pub after_sha256: Option<String>,
    /// The verdict in a word.
    pub status: MigrationStatus,
    /// What changed or went wrong.
    pub reason: Option<String>,
    /// The hash of the old text without its comments and layout.
    pub before_normalised_sha256: Option<String>,
    /// The same for the new text.
    pub after_normalised_sha256: Option<String>,
    /// Who claims this result, if it was imported.
    pub claim: Option<Claim>,
    /// The ids of the `text` entries that hold each side: `before`, `after`, `before_context` and
    /// `after_context`. Null where no text is kept.
    pub texts: Option<Texts>,
    /// The id of the `pin` entry that is the old side, if one is.
    pub pin: Option<Id>,
}

/// Where a migration cell's texts are in the ledger. Each is its entries' texts, joined in order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Texts {
    /// The old text. Machine code is kept as a listing in hex.
    pub before: Vec<Id>,
    /// The new text.
    pub after: Vec<Id>,
    /// The old form of the helpers, macros and data that the kernel depends on and that changed.
    pub before_context: Vec<Id>,
    /// Their new form.
    pub after_context: Vec<Id>,
}

impl Texts {
    /// The ids of all its entries.
    pub fn parts(&self) -> impl Iterator<Item = &Id> {
        [&self.before, &self.after, &self.before_context, &self.after_context].into_iter().flatten()
    }
}

impl MigrationCell {
    /// The generators of the built-in kernels' texts.
    pub const BUILT_IN_GENERATORS: [&str; 3] = ["wgsl", "msl", "cuda"];

    /// A cell with no op, labels or hashes yet.
    pub fn new(kernel: String, generator: String, status: MigrationStatus) -> Self {
        Self { kernel, generator, status, ..Self::default() }
    }

    /// Whether a user's own generator or files were compared here.
    pub fn is_users(&self) -> bool {
        self.claim.is_none() && !Self::BUILT_IN_GENERATORS.contains(&self.generator.as_str())
    }

    /// Whether a kernel that ran is known to be this text: by its name, or by its source's hash.
    pub fn is_text_of(&self, cell: &RuntimeCell) -> bool {
        let RuntimeCell { kernel, backend, variant, verdict, .. } = cell;
        verdict.claim.is_none()
            && self.is_text_for(kernel, *backend, *variant, &verdict.source_sha256)
    }

    /// The same for a kernel that was measured here, given the hash of its source if that is known.
    pub fn is_text_for(
        &self,
        kernel: &str,
        backend: Backend,
        variant: Option<Variant>,
        source: &Option<String>,
    ) -> bool {
        let runs_on = match self.generator.as_str() {
            _ if self.claim.is_some() => return false,
            "wgsl" => Backend::Webgpu,
            "msl" => Backend::Metal,
            "cuda" => Backend::Cuda,
            // A user's kernel may share a built-in one's name, and not its text.
            _ if variant.is_some() => return false,
            _ => backend,
        };
        (self.kernel == kernel && runs_on == backend)
            || (source.is_some() && *source == self.after_sha256)
    }

    /// The colour that this cell has earned.
    pub fn outcome(&self) -> Outcome {
        match self.status {
            _ if self.contradiction().is_some() => Outcome::Error,
            MigrationStatus::ByteIdentical => Outcome::Identical,
            MigrationStatus::Equivalent => Outcome::Close,
            MigrationStatus::Diverged | MigrationStatus::Added | MigrationStatus::Removed => {
                Outcome::Failed
            }
            MigrationStatus::Error => Outcome::Error,
        }
    }

    /// How the status disagrees with the hashes, if it does.
    pub fn contradiction(&self) -> Option<&'static str> {
        let same = self.before_sha256.is_some() && self.before_sha256 == self.after_sha256;
        (self.status == MigrationStatus::ByteIdentical && !same)
            .then_some("it claims the same bytes, and its hashes do not agree")
    }
}

vocabulary! {
    /// A migration cell's verdict.
    #[derive(Default)]
    MigrationStatus("status") {
        ByteIdentical = "BYTE_IDENTICAL": "Both sides emit the same bytes.",
        Equivalent = "EQUIVALENT": "Only line ends, spacing, comments or debug sections differ.",
        Diverged = "DIVERGED": "The emitted text changed.",
        Added = "ADDED": "Only the new side emits this kernel.",
        Removed = "REMOVED": "Only the old side emits this kernel.",
        #[default]
        Error = "ERROR": "A generator failed or emitted nothing.",
    }
}
