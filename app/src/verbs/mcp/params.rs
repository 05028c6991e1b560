//! What the tools take. The comments are the descriptions that an agent reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use congruence_collector::Config;
use congruence_numerics::FileCheck;
use congruence_schema::{Attributes, Dtype, Profile, Suite};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// The file that holds what the output should be: npy, npz, safetensors, torch.save, text, CSV,
    /// JSON, raw bytes or an index of shards. `FILE:NAME` takes one tensor of many. Two folders are
    /// compared file by file.
    reference: PathBuf,
    /// The file that holds the output under test.
    candidate: PathBuf,
    /// The op that both computed. `list_ops` gives each one's inputs and attributes.
    op: Option<String>,
    /// The op's input files, in its order. With them there is a truth, a bound, and proof by replay.
    #[serde(default)]
    inputs: Vec<PathBuf>,
    /// The op's attributes, such as {"eps": 1e-6}.
    #[serde(default)]
    attributes: Attributes,
    /// The dtype of files that state none, or that were widened to be saved.
    dtype: Option<Dtype>,
    /// The shape of outputs that are raw or flat.
    shape: Option<Vec<usize>>,
    /// exact, ulp:N, abs:A, rel:R, abs:A,rel:R, rms:R, scaled, bound or bound:once. The default is bound
    /// with inputs, and otherwise scaled, which takes its scale from the data.
    tolerance: Option<String>,
    /// Of many tensors, only those whose names begin with one of these.
    #[serde(default)]
    only: Vec<String>,
    /// Of many tensors, the candidate's name for each of the reference's that differs. A `*` is any text,
    /// and a name stands for all below it too.
    #[serde(default)]
    rename: BTreeMap<String, String>,
    /// The reference's names in the order of execution, if the files do not keep it.
    #[serde(default)]
    order: Vec<String>,
    /// A file with a second run of the candidate, to show nondeterminism.
    rerun: Option<PathBuf>,
}

impl Compare {
    pub fn into_check(self, config: &Config) -> anyhow::Result<FileCheck> {
        let mut check = FileCheck::new(self.reference, self.candidate);
        check.tolerance = self.tolerance.as_deref().map(str::parse).transpose()?;
        check.op = self.op.map(|name| config.op(&name)).transpose()?;
        (check.inputs, check.attributes) = (self.inputs, self.attributes);
        (check.dtype, check.shape, check.only, check.rerun) =
            (self.dtype, self.shape, self.only, self.rerun);
        (check.rename, check.order) = (self.rename.into_iter().collect(), self.order);
        Ok(check)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunKernel {
    /// The name of a [[kernel]] in the config. Leave it out to list them.
    pub kernel: Option<String>,
    /// Only this op, of a kernel that has several.
    pub op: Option<String>,
    /// Only cases of this element type, which the kernel's `dtypes` must list unless it is float32.
    pub dtype: Option<Dtype>,
    /// Only cases of this suite. Some are only in the profile nightly.
    pub suite: Option<Suite>,
    /// The set of cases: quick, the default, or nightly for every suite and larger shapes.
    pub profile: Option<Profile>,
    /// The seed of the inputs.
    #[serde(default)]
    pub seed: u64,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunSpecimen {
    /// The specimen. Leave it out to list them all.
    pub name: Option<String>,
    /// The seed of its inputs.
    #[serde(default)]
    pub seed: u64,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// One cell's id, or its first six digits or more, to get all of it. The other parameters are then not used.
    pub id: Option<String>,
    /// The value that each of these fields must have: axis, op, kernel, collector, backend, variant,
    /// dtype, suite, outcome, status, cause. For example {"outcome": "failed"}.
    #[serde(default)]
    pub filters: BTreeMap<String, String>,
    /// How many cells to list, worst first. The default is 20.
    pub limit: Option<usize>,
    /// How many to pass over first.
    #[serde(default)]
    pub offset: usize,
}
