//! What a user's kernel is made of beyond its one source file, so that an edit shows in its history.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use congruence_schema::{Hash, Verdict};

use super::body::{MAX_SOURCE, read};
use super::{Body, Language, OwnKernel, files_among};
use crate::walk::{content, files_under};

/// The most headers that are followed.
const MAX_HEADERS: usize = 2_000;

/// As of the start of a run.
pub(crate) struct Provenance {
    files: Hash,
    settings: Hash,
    tolerance: String,
}

impl Provenance {
    /// `modules` is the worker's hash of what it has imported.
    pub(crate) fn record(&self, modules: Option<&str>, verdict: &mut Verdict) {
        let dependencies =
            Hash::of_parts([&self.files.0[..], modules.unwrap_or_default().as_bytes()]);
        verdict.dependencies_sha256 = Some(dependencies.to_string());
        verdict.settings_sha256 = Some(self.settings.to_string());
        verdict.declared_tolerance = Some(self.tolerance.clone());
    }
}

impl OwnKernel {
    /// It leaves out where the config lies, which in CI changes from job to job.
    pub(crate) fn provenance(&self) -> Provenance {
        // A ledger in a watched folder changes with every run.
        let is_ledger =
            |path: &Path| path.file_name().is_some_and(|it| it.to_string_lossy().contains(".db"));
        let files = files_under(self.dependencies(), is_ledger, &mut BTreeSet::new());
        let contents: String =
            files.into_iter().map(|(path, stamp)| content(&path, stamp)).collect();
        let settings = format!("{:?}", (&self.body, &self.initial, self.invariant));
        let folder = self.folder.to_string_lossy().escape_debug().to_string();
        Provenance {
            files: Hash::of(contents),
            settings: Hash::of(settings.replace(&folder, "")),
            tolerance: self.tolerance.map_or("default".to_owned(), |it| it.to_string()),
        }
    }

    /// The files and folders that it is known to read, but for its source and its inputs.
    pub(super) fn dependencies(&self) -> Vec<PathBuf> {
        let mut paths = match &self.body {
            Body::Text { path, language: Language::Cuda { flags }, .. } => headers(path, flags),
            Body::Command { invocation, file: None } => {
                files_among(invocation.words(), &self.folder)
            }
            _ => Vec::new(),
        };
        paths.extend(self.watch.iter().map(|named| self.folder.join(named)));
        paths
    }
}

/// What a file includes from beside itself or from the folders of `-I`, whatever its conditionals say.
fn headers(source: &Path, flags: &[String]) -> Vec<PathBuf> {
    let folders: Vec<&Path> =
        flags.iter().filter_map(|it| it.strip_prefix("-I")).map(Path::new).collect();
    let (mut found, mut unread) = (BTreeSet::new(), vec![source.to_owned()]);
    while let Some(file) = unread.pop().filter(|_| found.len() < MAX_HEADERS) {
        let bytes = read(&file, MAX_SOURCE).unwrap_or_default();
        for name in String::from_utf8_lossy(&bytes).lines().filter_map(included) {
            let beside = [file.parent(), source.parent()].into_iter().flatten();
            let mut places = beside.chain(folders.iter().copied());
            let header = places.find_map(|folder| folder.join(name).canonicalize().ok());
            unread.extend(header.filter(|it| it.is_file() && found.insert(it.clone())));
        }
    }
    Vec::from_iter(found)
}

fn included(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()
}
