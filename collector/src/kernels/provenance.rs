//! What a user's kernel is made of beyond its one source file, so that an edit shows in its history.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use congruence_schema::{Hash, Verdict};

use super::body::{MAX_SOURCE, read};
use super::{Body, Language, UserKernel, files_among};
use crate::walk::{content, files_under};

/// The most headers or modules that are followed.
const MAX_FOLLOWED: usize = 2_000;

/// As of the start of a run.
pub(crate) struct Provenance {
    files: Hash,
    settings: Hash,
}

impl Provenance {
    /// `modules` is the worker's hash of what it has imported.
    pub(crate) fn record(&self, modules: Option<&str>, verdict: &mut Verdict) {
        let dependencies =
            Hash::of_parts([&self.files.0[..], modules.unwrap_or_default().as_bytes()]);
        verdict.dependencies_sha256 = Some(dependencies.to_string());
        verdict.settings_sha256 = Some(self.settings.to_string());
    }
}

impl UserKernel {
    /// It leaves out where the config lies, which in CI changes from job to job.
    pub(crate) fn provenance(&self) -> Provenance {
        // A ledger in a watched folder changes with every run.
        let is_ledger = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            [".db", ".db-wal", ".db-shm", ".db.key"].iter().any(|end| name.ends_with(end))
        };
        let files = files_under(self.dependencies(), is_ledger, &mut BTreeSet::new());
        let contents: String =
            files.into_iter().map(|(path, stamp)| content(&path, stamp)).collect();
        let settings = format!("{:?}", (&self.body, &self.initial, self.invariant));
        let folder = self.folder.to_string_lossy().escape_debug().to_string();
        Provenance { files: Hash::of(contents), settings: Hash::of(settings.replace(&folder, "")) }
    }

    /// The files and folders that it is known to read, but for its source and its inputs.
    pub(super) fn dependencies(&self) -> Vec<PathBuf> {
        let mut paths = match &self.body {
            Body::Text { path, language: Language::Cuda { flags }, .. } => {
                let folders = flags.iter().filter_map(|it| it.strip_prefix("-I")).map(Path::new);
                followed(path, &Vec::from_iter(folders), included)
            }
            Body::Command { file: Some(path), .. } => followed(path, &[], imported),
            Body::Command { invocation, file: None } => {
                files_among(invocation.words(), &self.folder)
            }
            _ => Vec::new(),
        };
        paths.extend(self.watch.iter().map(|named| self.folder.join(named)));
        paths
    }
}

/// The files that a source names, and those that they name, whatever their conditionals say. They are
/// looked for beside it and in some folders. `named` gives the names in one line.
fn followed(source: &Path, folders: &[&Path], named: fn(&str) -> Vec<String>) -> Vec<PathBuf> {
    let (mut found, mut unread) = (BTreeSet::new(), vec![source.to_owned()]);
    while let Some(file) = unread.pop().filter(|_| found.len() < MAX_FOLLOWED) {
        let bytes = read(&file, MAX_SOURCE).unwrap_or_default();
        for name in String::from_utf8_lossy(&bytes).lines().flat_map(named) {
            let beside = [file.parent(), source.parent()].into_iter().flatten();
            let mut places = beside.chain(folders.iter().copied());
            let path = places.find_map(|folder| folder.join(&name).canonicalize().ok());
            unread.extend(path.filter(|it| it.is_file() && found.insert(it.clone())));
        }
    }
    Vec::from_iter(found)
}

fn included(line: &str) -> Vec<String> {
    let name = || {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        rest.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()
    };
    Vec::from_iter(name().map(str::to_owned))
}

/// The files that a line of Python may import. A worker reports what it did import, but only once it runs.
fn imported(line: &str) -> Vec<String> {
    let words = Vec::from_iter(line.split([' ', '\t', ',', '(', ')']).filter(|it| !it.is_empty()));
    let modules = match words[..] {
        ["import", ref names @ ..] => Vec::from_iter(names.iter().map(|it| it.to_string())),
        ["from", package, "import", ref names @ ..] => {
            names.iter().map(|it| format!("{package}.{it}")).chain([package.to_owned()]).collect()
        }
        _ => Vec::new(),
    };
    let paths = modules.iter().map(|it| it.trim_start_matches('.').replace('.', "/"));
    let files = |path: String| [format!("{path}.py"), format!("{path}/__init__.py")];
    paths.filter(|it| !it.is_empty()).flat_map(files).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_and_modules_are_followed_through_one_another() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, text) in [
            ("k.cu", "#include <cuda_fp16.h>\n #  include \"a.h\""),
            ("a.h", "#include <b.h>\n#include \"a.h\""),
            ("lib/b.h", ""),
            ("k.py", "import numpy, tools as t\ndef f():\n    from lib import maths"),
            ("tools.py", ""),
            ("lib/maths.py", "from .more import g"),
            ("lib/more.py", ""),
            ("unused.py", ""),
        ] {
            std::fs::create_dir_all(root.join("lib")).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        }
        let headers = followed(&root.join("k.cu"), &[&root.join("lib")], included);
        assert_eq!(headers, ["a.h", "lib/b.h"].map(|it| root.join(it)));
        let modules = followed(&root.join("k.py"), &[], imported);
        assert_eq!(modules, ["lib/maths.py", "lib/more.py", "tools.py"].map(|it| root.join(it)));
    }
}
