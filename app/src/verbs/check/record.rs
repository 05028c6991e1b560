//! What a recorded check is called in a ledger, and which earlier cells it ends.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use anyhow::ensure;
use congruence_ledger::{Ledger, LooseRun};
use congruence_numerics::FileCheck;
use congruence_schema::{Entry, RecordedCell, Retirement, Status};

use crate::context::{Context, block_on, closing};

pub(super) struct Recording {
    oracle: String,
    kernel: String,
    /// Whether it checks every tensor, and not only some.
    is_whole: bool,
}

impl Recording {
    pub fn of(context: &Context, check: &FileCheck, kernel: Option<&str>) -> anyhow::Result<Self> {
        ensure!(
            kernel.is_some() || !(is_pipe(&check.reference) && is_pipe(&check.candidate)),
            "two pipes have no names that tell this check from another\nhelp: add --kernel NAME"
        );
        let name = |path| name_in(&context.ledger, path);
        let kernel = kernel.map_or_else(|| name(&check.candidate), str::to_owned);
        Ok(Self { oracle: name(&check.reference), kernel, is_whole: check.only.is_empty() })
    }

    pub fn names(&self) -> [&str; 2] {
        [&self.oracle, &self.kernel]
    }

    pub fn append(&self, context: &Context, run: &mut LooseRun) -> anyhow::Result<()> {
        block_on(async {
            closing(Ledger::open_or_create(&context.ledger).await?, async |ledger| {
                let ended = self.retirements(&ledger.snapshot().await?.cells, &run.cells);
                run.record(ledger).await?;
                if !ended.is_empty() {
                    ledger.append(&ended).await?;
                }
                Ok(())
            })
            .await
        })
    }

    /// A tensor that could not be compared has no dtype or shape in its key, so no measurement of it
    /// takes that error's place. The next check of the same files ends it.
    fn retirements(&self, current: &[RecordedCell], new: &[RecordedCell]) -> Vec<Entry> {
        let Some(last) = new.last() else { return Vec::new() };
        let backend = last.cell.finding.runtime().map(|cell| cell.backend);
        let keys: HashSet<_> = new.iter().map(|it| it.key).collect();
        let kernels: HashSet<_> = new.iter().map(|it| it.cell.finding.kernel()).collect();
        let prefix = format!("{}:", self.kernel);
        let is_ended = |old: &&RecordedCell| {
            old.cell.finding.runtime().is_some_and(|cell| {
                (cell.verdict.status, cell.dtype) == (Status::Error, None)
                    && (&cell.oracle, Some(cell.backend)) == (&self.oracle, backend)
                    && old.cell.collector == last.cell.collector
                    && !keys.contains(&old.key)
                    && (kernels.contains(&*cell.kernel)
                        || self.is_whole && cell.kernel.starts_with(&prefix))
            })
        };
        let retire = |old: &RecordedCell| {
            let reason = "A later check of the same files did not have this error.".to_owned();
            Entry::Retired(Retirement { key: old.key, retired_at: last.cell.measured_at, reason })
        };
        current.iter().filter(is_ended).map(retire).collect()
    }
}

/// A file's path from the ledger's folder. Unlike its last part that differs for other files, and
/// unlike the path that was typed it is the same from any working folder and after both have moved.
pub fn name_in(ledger: &Path, file: &Path) -> String {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut home = real(&absolute(ledger));
    home.pop();
    let (typed, real) = (absolute(file), real(&absolute(file)));
    // A link to another disk is a name within the project, and where it leads is the machine's.
    let descends = !typed.components().any(|part| part == Component::ParentDir);
    let is_link_out = descends && typed.starts_with(&home) && !real.starts_with(&home);
    let name = match pathdiff::diff_paths(if is_link_out { &typed } else { &real }, &home) {
        Some(name) if !is_pipe(file) => name,
        _ => file.to_owned(),
    };
    if name.as_os_str().is_empty() { ".".to_owned() } else { name.display().to_string() }
}

/// An absolute path with the links among its folders followed. Its end may be `FILE:TENSOR`.
fn real(path: &Path) -> PathBuf {
    let resolved = |folder: &Path| {
        Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?).iter().collect())
    };
    let mut folders = path.ancestors().filter(|folder| folder.is_dir());
    folders.find_map(resolved).unwrap_or_else(|| path.to_owned())
}

/// Or any other file that is known only by its descriptor.
fn is_pipe(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|special| path.starts_with(special))
}
