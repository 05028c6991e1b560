//! Cases whose inputs are a user's own tensors.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use congruence_numerics::{Call, Signature, Tensor, read_inputs};
use congruence_schema::{Dtype, UnknownName};
use serde::Deserialize;

use super::Job;
use crate::sample::{Given, Sample};

/// The inputs of one case.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum InputFiles {
    /// An op's only input, or an archive that holds each under its name.
    Together(String),
    /// A file for each input, by name.
    Apart(BTreeMap<String, String>),
}

impl InputFiles {
    /// A case for each dtype and setting that the job lists.
    pub(super) fn samples(&self, job: &Job, folder: &Path) -> Result<Vec<Sample>, String> {
        let (listed, names): (_, Vec<&str>) = match job {
            Job::Whole(_) => return Ok(Vec::new()),
            Job::Foreign(op) => (&op.listed, op.inputs.iter().map(|it| it.name.as_str()).collect()),
            Job::Known(op, taken) => {
                (taken, Signature::of(*op).inputs.iter().map(|input| input.name).collect())
            }
        };
        let mut samples = Vec::new();
        for &dtype in listed.dtypes() {
            let (inputs, mut notes) = self.read(&names, dtype, folder)?;
            let rounded = inputs.iter().filter(|(_, x)| x.dtype().is_float() && x.dtype() != dtype);
            if let Job::Known(..) = job {
                notes.extend(rounded.map(|(name, x)| {
                    format!("The input {name} is {}, and was converted to {dtype}.", x.dtype())
                }));
            }
            for attributes in listed.settings()? {
                let given = match job {
                    Job::Foreign(op) => {
                        Given::Foreign(op.task(inputs.clone(), attributes, dtype)?)
                    }
                    Job::Whole(op) | Job::Known(op, _) => Given::of(
                        Call::of_stored(*op, inputs.clone(), &attributes)
                            .and_then(|call| call.stored_as(dtype))
                            .map_err(|error| format!("{} does not fit {error}", self.label()))?,
                    ),
                };
                if let Some(why) = job.refusal(given.task()) {
                    return Err(format!("{} does not fit the kernel: {why}", self.label()));
                }
                let (given, files, notes) = (Arc::new(given), self.label(), notes.clone());
                samples.push(Sample::Read { given, files, notes });
            }
        }
        Ok(samples)
    }

    /// As the config spells them, which is the same on every host.
    pub(super) fn names(&self) -> Vec<&str> {
        match self {
            Self::Together(file) => vec![file],
            Self::Apart(files) => files.values().map(String::as_str).collect(),
        }
    }

    fn label(&self) -> String {
        self.names().join(", ")
    }

    fn read(
        &self,
        names: &[&str],
        dtype: Dtype,
        folder: &Path,
    ) -> Result<(BTreeMap<String, Tensor>, Vec<String>), String> {
        let files: Vec<(&String, Vec<&str>)> = match self {
            // A file of one bare tensor is the first input, whatever others there may be.
            Self::Together(file) => vec![(file, names.to_vec())],
            Self::Apart(files) => files.iter().map(|(it, file)| (file, vec![&**it])).collect(),
        };
        let (mut inputs, mut notes) = (BTreeMap::new(), Vec::new());
        for (file, wanted) in files {
            if let Some(name) = wanted.iter().find(|name| !names.contains(name)) {
                return Err(UnknownName::new("input", name, names.iter().copied()).to_string());
            }
            let unstated = if wanted == ["ids"] { Dtype::Int32 } else { dtype };
            let read = read_inputs(&folder.join(file), &wanted, unstated);
            for (name, loaded) in read.map_err(|error| error.to_string())? {
                notes.extend(loaded.notes);
                notes.extend(loaded.saved_strides.map(|strides| {
                    format!(
                        "The input {name} was saved with the strides {strides:?}, and the kernel got \
                         a contiguous, row-major copy. So this cell does not test that layout."
                    )
                }));
                inputs.insert(name, loaded.tensor);
            }
        }
        Ok((inputs, notes))
    }
}
