//! The files under a kernel's or a generator's paths, and what is in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use congruence_numerics::files::FileVersion;
use congruence_schema::Hash;

/// The most files and folders that are followed for one kernel or generator.
const MAX_FILES: usize = 10_000;

/// A larger file counts as changed whenever it is written.
const MAX_HASHED: u64 = 256 << 20;

/// The files among some paths and beneath them. The folders that were listed are added to `folders`.
pub(crate) fn files_under(
    mut paths: Vec<PathBuf>,
    is_left_out: impl Fn(&Path) -> bool,
    folders: &mut BTreeSet<PathBuf>,
) -> BTreeMap<PathBuf, FileVersion> {
    let (mut files, mut seen) = (BTreeMap::new(), BTreeSet::new());
    while seen.len() < MAX_FILES
        && let Some(path) = paths.pop()
    {
        let Ok((found, real)) = path.metadata().and_then(|it| Ok((it, path.canonicalize()?)))
        else {
            continue;
        };
        if is_left_out(&real) || !seen.insert(real) {
            continue;
        }
        if found.is_file() {
            files.insert(path, FileVersion::of(&found));
        } else if let Ok(listing) = path.read_dir() {
            let inside =
                listing.flatten().filter(|it| !is_litter(&it.file_name().to_string_lossy()));
            paths.extend(inside.map(|it| it.path()).collect::<BTreeSet<_>>());
            folders.insert(path);
        }
    }
    files
}

/// What editors, version control and Python leave beside sources.
fn is_litter(name: &str) -> bool {
    name.starts_with(['.', '#']) || name.ends_with('~') || name == "__pycache__"
}

/// A text that changes when a file does.
pub(crate) fn content(path: &Path, stamp: FileVersion) -> String {
    match read_at_most(path, MAX_HASHED) {
        Ok(bytes) if (bytes.len() as u64) < MAX_HASHED => Hash::of(bytes).to_string(),
        _ => format!("{stamp:?}"),
    }
}

pub(crate) fn read_at_most(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}
