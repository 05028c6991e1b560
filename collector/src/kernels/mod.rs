//! What a run works on: kernels, whether built in or a user's, their oracles and their cases.

mod body;
mod files;
mod implementation;
mod oracle;
mod provenance;
mod sample;
mod user;

pub(crate) use self::body::{Body, Language};
pub(crate) use self::files::InputFiles;
pub(crate) use self::implementation::{Implementation, LoadedKernel};
pub(crate) use self::oracle::{Oracle, REFERENCE};
pub(crate) use self::provenance::Provenance;
pub use self::sample::SweepProgress;
pub(crate) use self::sample::{Given, Sample, Swept, case_of};
pub(crate) use self::user::{Initial, UserKernel, UserOp, files_among};
