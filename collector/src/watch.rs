//! Folders whose status files are imported as they come.
//!
//! An event only says when to look: what is imported follows from the folder's listing. So a lost
//! event, or a network file system that sends none, delays a file and never loses it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use congruence_ledger::{Ledger, now};
use congruence_numerics::files::FileVersion;
use congruence_schema::{Aliases, Refusal};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{mpsc, watch};

use crate::{Collector, Import, Imported};

/// How long a writer is given to finish, after an event.
const SETTLE: Duration = Duration::from_millis(150);

/// How often the folders are listed when no event comes.
const RESCAN: Duration = Duration::from_secs(3);

/// A folder that cannot be watched.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be watched: {cause}\nhelp: --watch takes a folder that exists", folder.display())]
pub struct WatchError {
    folder: PathBuf,
    cause: io::Error,
}

/// Some folders, and what has been seen in them.
pub struct Watch {
    /// Each with the inode that events come from, which a folder of the same name may not have.
    folders: Vec<(PathBuf, Option<u64>)>,
    /// The system may have no watcher left to give.
    notifier: Option<RecommendedWatcher>,
    touched: mpsc::UnboundedReceiver<PathBuf>,
    /// The files that need no second look until they change, with what was wrong with them.
    settled: HashMap<PathBuf, (FileVersion, Option<String>)>,
    refused: watch::Sender<Vec<Refusal>>,
    collector: Collector,
    aliases: Aliases,
}

impl Watch {
    /// Checks that the folders can be listed. Nothing is imported yet.
    pub fn new(
        folders: &[PathBuf],
        collector: Collector,
        aliases: Aliases,
    ) -> Result<Self, WatchError> {
        let checked =
            |folder: &PathBuf| match folder.read_dir().and_then(|_| std::path::absolute(folder)) {
                Ok(absolute) => Ok((absolute, None)),
                Err(cause) => Err(WatchError { folder: folder.clone(), cause }),
            };
        let (sender, touched) = mpsc::unbounded_channel();
        let notifier = notify::recommended_watcher(move |event: notify::Result<Event>| {
            // Reading a file is an event too.
            let changes = event.into_iter().filter(|event| !event.kind.is_access());
            for path in changes.flat_map(|event| event.paths).filter(|path| is_candidate(path)) {
                let _ = sender.send(path);
            }
        });
        Ok(Self {
            folders: folders.iter().map(checked).collect::<Result<_, _>>()?,
            notifier: notifier.ok(),
            touched,
            settled: HashMap::new(),
            refused: watch::Sender::default(),
            collector,
            aliases,
        })
    }

    /// The files and folders that cannot be used, as that changes.
    pub fn refusals(&self) -> watch::Receiver<Vec<Refusal>> {
        self.refused.subscribe()
    }

    /// Waits until there may be something new.
    pub async fn changed(&mut self) {
        let first = tokio::select! {
            Some(path) = self.touched.recv() => path,
            () = tokio::time::sleep(RESCAN) => return,
        };
        tokio::time::sleep(SETTLE).await;
        // Two writes within one tick of the file system's clock have the same stamp.
        self.settled.remove(&first);
        while let Ok(path) = self.touched.try_recv() {
            self.settled.remove(&path);
        }
    }

    /// Imports each file that is new or has changed, in the order in which they were written, and
    /// tells of it. It warns of one that cannot be used, unless that was wrong in the same way before.
    pub async fn scan(&mut self, ledger: &Ledger, mut tell: impl FnMut(&Imported)) {
        let mut problems = BTreeMap::new();
        let mut files = self.list(&mut problems);
        // Closing any descriptor of the ledger would drop SQLite's locks on it.
        let own = ledger.path().metadata().ok().map(|file| FileVersion::of(&file).inode);
        let is_ledger = |path: &Path| path.canonicalize().ok() == ledger.path().canonicalize().ok();
        files.retain(|(stamp, path)| Some(stamp.inode) != own || !is_ledger(path));

        let (mut settled, mut any_added) = (HashMap::new(), false);
        for (stamp, path) in files {
            let problem = match self.settled.remove(&path).filter(|(known, _)| *known == stamp) {
                Some((_, problem)) => problem,
                None => match self.read(&path).await {
                    Err(problem) => Some(problem),
                    Ok(mut import) => {
                        // It was written after the file just taken in, though before that import.
                        if any_added {
                            import.written = now();
                        }
                        match self.collector.import(&import, ledger).await {
                            Ok(imported) => {
                                any_added |= imported.added > 0;
                                tell(&imported);
                                None
                            }
                            // The file is not at fault, so it is tried again at the next scan.
                            Err(error) => {
                                let problem = format!("{} is waiting: {error}", path.display());
                                problems.insert(path, problem);
                                continue;
                            }
                        }
                    }
                },
            };
            // A writer's draft may have been renamed since the listing.
            problems.extend(problem.clone().filter(|_| path.exists()).map(|it| (path.clone(), it)));
            settled.insert(path, (stamp, problem));
        }
        self.settled = settled;

        let refusal =
            |(path, message): (PathBuf, _)| Refusal { path: path.display().to_string(), message };
        let refused: Vec<Refusal> = problems.into_iter().map(refusal).collect();
        let known = self.refused.send_replace(refused.clone());
        let news = refused.iter().filter(|it| !known.contains(it));
        news.for_each(|it| tracing::warn!("{}", it.message));
    }

    async fn read(&self, path: &Path) -> Result<Import, String> {
        let (path, aliases) = (path.to_owned(), self.aliases.clone());
        let read = tokio::task::spawn_blocking(move || Import::read(&path, &aliases));
        read.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    /// The candidates in every folder, oldest first.
    fn list(&mut self, problems: &mut BTreeMap<PathBuf, String>) -> Vec<(FileVersion, PathBuf)> {
        let mut files = Vec::new();
        let mut unreadable = |path: &Path, error: io::Error| {
            problems.insert(path.to_owned(), format!("{} cannot be read: {error}", path.display()));
        };
        for (folder, watched) in &mut self.folders {
            // Before the listing, so that no file falls between the two.
            let inode = folder.metadata().ok().map(|found| found.ino());
            if let Some(notifier) = self.notifier.as_mut().filter(|_| inode != *watched) {
                let _ = notifier.unwatch(folder);
                *watched =
                    inode.filter(|_| notifier.watch(folder, RecursiveMode::NonRecursive).is_ok());
            }
            let paths = folder.read_dir().and_then(|listing| {
                listing.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()
            });
            let paths = paths.unwrap_or_else(|error| {
                unreadable(folder, error);
                Vec::new()
            });
            for path in paths.into_iter().filter(|path| is_candidate(path)) {
                match path.metadata() {
                    // Opening a pipe would wait for a writer.
                    Ok(file) if file.is_file() => files.push((FileVersion::of(&file), path)),
                    Err(error) if path.is_symlink() => unreadable(&path, error),
                    _ => {}
                }
            }
        }
        files.sort();
        files.dedup();
        files
    }
}

/// Editors, rsync and checkers write their drafts under hidden names, or with another ending.
fn is_candidate(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
}
