//! A user's kernel, as a config describes it.

mod body;
mod files;
mod foreign;
mod provenance;

use std::path::{Path, PathBuf};

use congruence_numerics::{Case, Tailoring, Tensor, Tolerance};
use congruence_runners::Task;
use congruence_schema::{Backend, Op, Profile, UnknownName};

pub(crate) use self::body::{Body, Language};
pub(crate) use self::files::InputFiles;
pub(crate) use self::foreign::{ForeignCase, ForeignOp, Form};
pub(crate) use self::provenance::Provenance;
use crate::sample::Sample;

#[derive(Debug)]
pub(crate) struct OwnKernel {
    pub name: String,
    pub backend: Backend,
    pub body: Body,
    /// One for each of its ops.
    pub jobs: Vec<Job>,
    /// Whether it runs on drawn inputs, and not only on its files.
    pub draws: bool,
    /// Whether it is meant for any shape, and not only for those that it lists.
    pub any_shape: bool,
    pub files: Vec<InputFiles>,
    /// What those are relative to.
    pub folder: PathBuf,
    pub initial: Initial,
    pub tolerance: Option<Tolerance>,
    pub oracle: Option<String>,
    /// Whether it claims the same bits on every run and in every batch.
    pub invariant: bool,
    pub owner: Option<String>,
    /// Other files and folders that it depends on, such as headers.
    pub watch: Vec<PathBuf>,
}

/// One op of a kernel, and how much of it the kernel takes.
#[derive(Debug)]
pub(crate) enum Job {
    /// Every case, as a built-in kernel does.
    Whole(Op),
    Known(Op, Tailoring),
    Foreign(ForeignOp),
}

/// What an output holds before the kernel runs.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Initial {
    Poison,
    /// For a kernel that adds to its output.
    Zeros,
    /// For one that works in place.
    Input(String),
}

impl OwnKernel {
    /// A library's own ops, which a worker serves.
    pub(crate) fn stock(name: &str, backend: Backend, body: Body, ops: &[Op]) -> Self {
        Self {
            name: name.to_owned(),
            backend,
            body,
            jobs: ops.iter().copied().map(Job::Whole).collect(),
            draws: true,
            any_shape: true,
            files: Vec::new(),
            folder: PathBuf::new(),
            initial: Initial::Poison,
            tolerance: None,
            oracle: None,
            invariant: false,
            owner: None,
            watch: Vec::new(),
        }
    }

    pub(crate) fn ops(&self) -> impl Iterator<Item = &str> {
        self.jobs.iter().map(Job::op)
    }

    pub(crate) fn job(&self, op: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| job.op() == op)
    }

    /// Whether it gets special values without having asked for them.
    pub(crate) fn has_default_suites(&self) -> bool {
        self.jobs.iter().all(|job| match job {
            Job::Whole(_) => false,
            Job::Known(_, taken) => taken.suites.is_empty(),
            Job::Foreign(op) => op.listed.suites.is_empty(),
        })
    }

    /// What it is known to read, and whatever files its command names.
    pub(crate) fn sources(&self) -> Vec<PathBuf> {
        let own = match &self.body {
            Body::Library(program) => Some(&program.path),
            Body::Text { path, .. } => Some(path),
            Body::Command { file, .. } => file.as_ref(),
        };
        let inputs =
            self.files.iter().flat_map(InputFiles::names).map(|name| self.folder.join(name));
        own.cloned().into_iter().chain(inputs).chain(self.dependencies()).collect()
    }

    /// The cases of one of its jobs. This reads its input files.
    pub(crate) fn samples(
        &self,
        job: &Job,
        profile: Profile,
        seed: u64,
    ) -> Result<Vec<Sample>, String> {
        let mut samples = if self.draws { job.drawn(profile, seed)? } else { Vec::new() };
        for files in &self.files {
            samples.extend(files.samples(job, &self.folder)?);
        }
        Ok(samples)
    }
}

/// The words of a command that are files in its folder.
pub(crate) fn files_among<'a>(
    words: impl Iterator<Item = &'a Path>,
    folder: &Path,
) -> Vec<PathBuf> {
    words.map(|word| folder.join(word)).filter(|path| path.is_file()).collect()
}

impl Job {
    pub(crate) fn op(&self) -> &str {
        match self {
            Self::Whole(op) | Self::Known(op, _) => op.as_str(),
            Self::Foreign(op) => &op.name,
        }
    }

    fn drawn(&self, profile: Profile, seed: u64) -> Result<Vec<Sample>, String> {
        let cases = match self {
            Self::Whole(op) => Case::of_profile(profile, *op, seed),
            Self::Known(op, taken) => {
                taken.cases(*op, profile, seed).map_err(|it| it.to_string())?
            }
            Self::Foreign(op) => {
                return Ok(op.cases(profile, seed)?.into_iter().map(Sample::Foreign).collect());
            }
        };
        Ok(cases.into_iter().map(Sample::Drawn).collect())
    }

    /// A task on zeros with the names that its tasks have, unless only its files can give those.
    pub(crate) fn specimen(&self, draws: bool) -> Result<Option<Box<dyn Task>>, String> {
        if !draws && matches!(self, Self::Foreign(_)) {
            return Ok(None);
        }
        Ok(match self.drawn(Profile::Quick, 0)?.first() {
            Some(Sample::Drawn(case)) => Some(Box::new(case.blank())),
            Some(Sample::Foreign(case)) => Some(Box::new(case.blank())),
            _ => None,
        })
    }

    /// Why the kernel cannot compute a task, if it cannot, as a clause.
    pub(crate) fn refusal(&self, task: &dyn Task) -> Option<String> {
        match self {
            Self::Whole(_) => None,
            Self::Known(_, taken) => taken.refusal(task.known()?),
            Self::Foreign(op) => (!op.listed.dtypes().contains(&task.dtype()))
                .then(|| format!("it does not list the dtype {}", task.dtype())),
        }
    }
}

impl Initial {
    pub(crate) fn named(text: &str) -> Self {
        if text == "zeros" { Self::Zeros } else { Self::Input(text.to_owned()) }
    }

    /// The error is a clause.
    pub(crate) fn tensor(&self, task: &dyn Task) -> Result<Tensor, String> {
        let (dtype, shape) = (task.dtype(), task.output_shape());
        let made = match self {
            Self::Poison => Tensor::poisoned(dtype, shape),
            Self::Zeros => Tensor::filled(dtype, shape, 0).ok(),
            Self::Input(name) => {
                let given = task.given();
                let Some((_, input)) = given.iter().find(|(known, _)| known == name) else {
                    let known = given.iter().map(|(name, _)| *name).chain(["zeros"]);
                    return Err(UnknownName::new("input", name, known).to_string());
                };
                (*input).clone().reshaped(shape).ok().filter(|it| it.dtype() == dtype)
            }
        };
        made.ok_or_else(|| format!("the output cannot start so, since it is {dtype} {shape:?}"))
    }
}
