//! A file that a flag names for output, which must not be one that the user cannot do without.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use congruence_ledger::Ledger;

pub fn unwritable(named: &Path) -> String {
    format!("{} cannot be written", named.display())
}

/// A pipe or a device is written to, not replaced, and /dev/stdout may lead to someone's log.
pub fn stream(named: &Path) -> anyhow::Result<Option<File>> {
    let descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| named.starts_with(name));
    let is_stream = descriptor || (named.exists() && !named.is_file());
    let opened = is_stream.then(|| File::options().append(true).open(named));
    opened.transpose().with_context(|| unwritable(named))
}

/// Where a file really is, if it may be replaced. Neither it nor the ledger need exist yet.
pub fn replaceable(named: &Path, ledger: &Path, flag: &str) -> anyhow::Result<PathBuf> {
    let path =
        real(named).context("its folder does not exist").with_context(|| unwritable(named))?;
    let refuse = |what| bail!("{} is {what}\nhelp: name another file with {flag}", named.display());
    if real(ledger).is_some_and(|ledger| Ledger::files(&ledger).contains(&path)) {
        return refuse("the ledger itself");
    }
    let mut start = [0; 16];
    let _ = File::open(&path).and_then(|mut old| old.read_exact(&mut start));
    if start == *b"SQLite format 3\0" {
        return refuse("a database");
    }
    if start.starts_with(b"PRIVATE+KEY+") || real(&Ledger::key_file(ledger)).as_ref() == Some(&path)
    {
        return refuse("a ledger's private key");
    }
    Ok(path)
}

fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().or_else(|| {
        let path = std::path::absolute(path).ok()?;
        let folder = path.parent()?.canonicalize().ok().filter(|it| it.is_dir())?;
        Some(folder.join(path.file_name()?))
    })
}
