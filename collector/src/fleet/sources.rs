//! Which of a config's kernels and generators have changed.
//!
//! An event only says when to look, and a change is one of content. So a lost event delays a rerun,
//! and a rebuild that gives the same bytes causes none.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use congruence_numerics::files::FileVersion;
use congruence_schema::Hash;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::walk::{content, files_under};
use crate::{Config, Job};

/// A digest of each kernel's and generator's table and files, by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Digests {
    settings: Hash,
    named: BTreeMap<String, Hash>,
}

pub(super) struct Sources {
    /// The system may have no watcher left to give.
    notifier: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    hashes: HashMap<PathBuf, (FileVersion, String)>,
    /// How the names of the ledger's files begin. Closing any descriptor of it would drop SQLite's
    /// locks, and each run changes it.
    ledger: PathBuf,
}

impl Sources {
    pub(super) fn new(ledger: &Path, touched: Arc<Notify>) -> Self {
        let notifier = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| !event.kind.is_access()) {
                touched.notify_one();
            }
        });
        let ledger = ledger.canonicalize().unwrap_or(ledger.to_owned());
        Self { notifier: notifier.ok(), watched: BTreeSet::new(), hashes: HashMap::new(), ledger }
    }

    /// Reads what has been written since the last look, and follows the folders that it lies in.
    pub(super) fn look(&mut self, config: &Config) -> Digests {
        let kernels = config.kernels.iter().map(|it| (&*it.name, format!("{it:?}"), it.sources()));
        let generators = config.migrations.iter().map(|it| {
            (it.name(), format!("{it:?} {:?}", config.aliases()), it.sources(config.folder()))
        });
        let mut folders = BTreeSet::from([config.folder().to_owned()]);
        let (mut known, mut texts) =
            (std::mem::take(&mut self.hashes), BTreeMap::<_, String>::new());
        let ledger = self.ledger.as_os_str().as_encoded_bytes();
        let is_ledger = |path: &Path| path.as_os_str().as_encoded_bytes().starts_with(ledger);
        for (name, table, roots) in kernels.chain(generators) {
            // An editor or a linker replaces a file, which only its folder hears of.
            folders.extend(roots.iter().filter_map(|root| root.parent()).map(Path::to_owned));
            let text = texts.entry(name.to_owned()).or_default();
            *text += &table;
            for (path, stamp) in files_under(roots, is_ledger, &mut folders) {
                let seen = known.get(&path).filter(|(old, _)| *old == stamp).cloned();
                let seen = seen.unwrap_or_else(|| (stamp, content(&path, stamp)));
                *text += &format!("{path:?} {}", seen.1);
                known.insert(path.clone(), seen.clone());
                self.hashes.insert(path, seen);
            }
        }
        if let Some(notifier) = &mut self.notifier {
            self.watched.difference(&folders).for_each(|gone| drop(notifier.unwatch(gone)));
            folders.retain(|it| {
                self.watched.contains(it) || notifier.watch(it, RecursiveMode::NonRecursive).is_ok()
            });
            self.watched = folders;
        }
        let named = texts.into_iter().map(|(name, text)| (name, Hash::of(text))).collect();
        Digests { settings: Hash::of(format!("{:?}", config.collector)), named }
    }
}

/// The files that a config names, and that are not there.
pub(super) fn absent(config: &Config) -> BTreeSet<PathBuf> {
    let kernels = config.kernels.iter().flat_map(|it| it.sources());
    let generators = config.migrations.iter().flat_map(|it| it.sources(config.folder()));
    kernels.chain(generators).filter(|path| !path.exists()).collect()
}

impl Digests {
    /// The kernels and generators that are new or have changed since `earlier`.
    pub(super) fn changed(&self, earlier: &Self) -> BTreeSet<String> {
        let changed =
            self.named.iter().filter(|(name, hash)| earlier.named.get(*name) != Some(hash));
        changed.map(|(name, _)| name.clone()).collect()
    }

    /// Those that the config no longer has.
    pub(super) fn gone<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a String> {
        earlier.named.keys().filter(|name| !self.named.contains_key(*name))
    }

    /// The part of a job whose cells may have changed since `earlier`.
    pub(super) fn affected(&self, earlier: &Self, job: &Job, config: &Config) -> Option<Job> {
        let mut names = self.changed(earlier);
        let has = |name: &Option<String>| name.as_ref().is_some_and(|name| names.contains(name));
        if self.settings != earlier.settings || has(&job.oracle) {
            return Some(job.clone());
        }
        let judged: Vec<_> = config.kernels.iter().filter(|it| has(&it.oracle)).collect();
        names.extend(judged.iter().map(|it| it.name.clone()));
        let any_generator = config.migrations.iter().any(|it| names.contains(it.name()));
        let mut job = job.clone();
        match &mut job.selection.kernels {
            all if all.is_empty() => all.extend(names),
            // A name that the config does not declare may be an emitted kernel's.
            some => some
                .retain(|it| names.contains(it) || (any_generator && !self.named.contains_key(it))),
        }
        Some(job).filter(|job| !job.selection.kernels.is_empty())
    }
}
