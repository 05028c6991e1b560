//! Two folders of dumps, compared file by file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use alphanumeric_sort::compare_str;
use congruence_schema::{Outcome, Verdict};
use walkdir::WalkDir;

use super::from_files::file_name;
use super::loading::Opened;
use super::names::Renaming;
use super::{CheckError, Checked, Dump, FileCheck, refuse};
use crate::files::{Stamp, TensorFile, shards_of};

const MAX_FILES: usize = 100_000;

/// The most bytes of a note or a config that are compared as bytes.
const MAX_NOTE_BYTES: u64 = 64 << 20;

/// The extensions of files that lie beside dumps, and that seldom hold a tensor.
const COMPANIONS: &[&str] =
    &["md", "rst", "log", "py", "sh", "html", "yaml", "yml", "toml", "png", "jpg", "svg", "pdf"];

/// The files of a folder, by their paths within it.
struct Listing {
    files: BTreeMap<String, PathBuf>,
    /// Files and folders such as `.git` and `.DS_Store`.
    hidden: Vec<String>,
}

impl FileCheck {
    /// A tensor is named after its file, and then after a colon as it is in there.
    pub(super) fn folders(&self, stamps: &mut Vec<Stamp>) -> Result<Dump, CheckError> {
        let mut paths = [&self.reference, &self.candidate].into_iter().chain(&self.rerun);
        if let Some(file) = paths.find(|path| !path.is_dir()) {
            let problem = format!("one side is a folder, and {} is not", file.display());
            return refuse(problem, "name two folders, or a file in each");
        }
        if self.op.is_some() || self.shape.is_some() {
            let problem = "--op and --shape describe one tensor, and a folder holds several";
            return refuse(problem, "name a file in each");
        }
        let (stock, mut ours) = (Listing::of(&self.reference)?, Listing::of(&self.candidate)?);
        let [old, new] =
            [&stock, &ours].map(|it| Vec::from_iter(it.files.keys().map(String::as_str)));
        let aliases = Renaming::new(&self.rename)?.in_reference(&old, &new)?;
        ours.files = aliases.into_iter().zip(ours.files.into_values()).collect();
        let mut names =
            Vec::from_iter(BTreeSet::from_iter(stock.files.keys().chain(ours.files.keys())));
        names.sort_by(|a, b| compare_str(a, b));
        let is_used = |only: &&String| stock.files.keys().any(|name| within(name, only).is_some());
        if let Some(only) = self.only.iter().find(|only| !is_used(only)) {
            return refuse(
                format!("no name in {} begins with {only:?}", self.reference.display()),
                "give the start of a path within the folder, or FILE:PREFIX",
            );
        }

        let mut dump = Dump { by_name: true, ..Dump::default() };
        let unordered = Self { order: Vec::new(), ..self.clone() };
        for name in names {
            let mut only: Vec<String> =
                self.only.iter().filter_map(|it| within(name, it)).collect();
            if only.is_empty() && !self.only.is_empty() {
                continue;
            }
            if only.contains(&String::new()) {
                only.clear();
            }
            match (stock.files.get(name), ours.files.get(name)) {
                (Some(reference), Some(candidate)) => {
                    let (reference, candidate) = (reference.clone(), candidate.clone());
                    let within = candidate.strip_prefix(&self.candidate).unwrap_or(&candidate);
                    let rerun = self.rerun.as_ref().map(|folder| folder.join(within));
                    let pair = Self { reference, candidate, rerun, only, ..unordered.clone() };
                    pair.add_to(&mut dump, name, stamps);
                }
                (Some(_), None) => dump.only_in_reference.push(name.clone()),
                (None, _) => {
                    dump.only_in_candidate.push(name.clone());
                    dump.files_only_in_candidate.push(name.clone());
                }
            }
        }
        dump.not_compared.extend(BTreeSet::from_iter([stock.hidden, ours.hidden].concat()));
        let oracle = file_name(&self.reference);
        dump.tensors.iter_mut().for_each(|checked| checked.cell.oracle.clone_from(&oracle));
        Ok(dump)
    }

    /// Compares one pair of files. One that cannot be read must not hide what the others show.
    fn add_to(&self, dump: &mut Dump, file: &str, stamps: &mut Vec<Stamp>) {
        let one = |mut checked: Checked| {
            checked.cell.kernel.clear();
            Dump { tensors: vec![checked], ..Dump::default() }
        };
        let compared = self.check_regular().and_then(|()| {
            let mut files = self.open(stamps)?;
            files.are_dumps = true;
            let is_single = files.settle_single();
            if let Some(only) = self.narrow(&mut files) {
                return refuse(format!("no name begins with {only:?}"), files.reference.listing());
            }
            let is_empty = |side: &Opened| {
                side.chosen.iter().all(|&at| side.entry(at).shape.iter().any(|it| it.contains(&0)))
            };
            if !is_single || is_empty(&files.candidate) {
                return self.many(&mut files);
            }
            self.single(&mut files).map(one)
        });
        let part = compared
            .unwrap_or_else(|error| one(Checked::unmeasured(Verdict::error(error.to_string()))));
        if part.outcome() == Outcome::Error && self.holds_no_dump(file) {
            return dump.not_compared.push(file.to_owned());
        }
        let own = file_name(&self.candidate);
        let named = |name: String| match name.is_empty() || name == own {
            true => file.to_owned(),
            false => format!("{file}:{name}"),
        };
        dump.tensors.extend(part.tensors.into_iter().map(|mut checked| {
            checked.cell.kernel = named(checked.cell.kernel);
            checked
        }));
        dump.only_in_reference.extend(part.only_in_reference.into_iter().map(named));
        dump.only_in_candidate.extend(part.only_in_candidate.into_iter().map(named));
        dump.not_compared.extend(part.not_compared.into_iter().map(named));
    }

    /// Nobody may ever write to a pipe that lies in a folder.
    fn check_regular(&self) -> Result<(), CheckError> {
        let mut paths = [&self.reference, &self.candidate].into_iter().chain(&self.rerun);
        match paths.find(|path| !path.is_file()) {
            Some(path) => refuse(format!("{} is no file", path.display()), "save the tensor there"),
            None => Ok(()),
        }
    }

    /// Whether a pair that could not be compared is a companion of the dumps, and not one of them.
    fn holds_no_dump(&self, file: &str) -> bool {
        let extension = Path::new(file).extension().unwrap_or_default().to_string_lossy();
        let extension = extension.to_lowercase();
        if COMPANIONS.contains(&&*extension) {
            // A log of bare numbers is a dump, though it may lack a dtype or have too few.
            let is_tensor = |path| TensorFile::open(path).is_ok();
            return self.check_regular().is_ok()
                && !is_tensor(&self.reference)
                && !is_tensor(&self.candidate);
        }
        // A note or a config may be a dump too, but the same text hides no difference, unless it
        // leaves values out or only names the files that hold them.
        let text = |path: &Path| {
            let is_small = |it: fs::Metadata| it.is_file() && it.len() <= MAX_NOTE_BYTES;
            path.metadata().is_ok_and(is_small).then(|| fs::read_to_string(path).ok())?
        };
        let is_whole = |text: &String| {
            !text.trim().is_empty() && !text.contains("...") && !text.contains("\"weight_map\"")
        };
        matches!(&*extension, "txt" | "json" | "")
            && self.rerun.is_none()
            && (text(&self.reference).filter(is_whole))
                .is_some_and(|stock| Some(stock) == text(&self.candidate))
    }
}

/// What a prefix of `FILE:TENSOR` asks of this file's tensors, unless it is about another file.
fn within(file: &str, prefix: &str) -> Option<String> {
    match file.starts_with(prefix) {
        true => Some(String::new()),
        false => Some(prefix.strip_prefix(file)?.strip_prefix(':')?.to_owned()),
    }
}

impl Listing {
    fn of(folder: &Path) -> Result<Self, CheckError> {
        let mut listing = Self { files: BTreeMap::new(), hidden: Vec::new() };
        let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).display().to_string();
        let (mut walk, mut count) =
            (WalkDir::new(folder).min_depth(1).follow_links(true).into_iter(), 0);
        while let Some(entry) = walk.next() {
            count += 1;
            if count > MAX_FILES {
                let problem = format!("{} has over {MAX_FILES} files", folder.display());
                return refuse(problem, "compare the folders in it one at a time");
            }
            let path = match entry {
                Ok(entry) if entry.file_name().as_encoded_bytes().starts_with(b".") => {
                    listing.hidden.push(name(entry.path()));
                    if entry.file_type().is_dir() {
                        walk.skip_current_dir();
                    }
                    continue;
                }
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.into_path(),
                // What cannot be entered or followed is listed, and becomes an error of its own.
                Err(error) => match error.path().filter(|&path| path != folder) {
                    Some(path) => path.to_owned(),
                    None => return refuse(error.to_string(), "check the folder's permissions"),
                },
            };
            if let Some(twin) = listing.files.insert(name(&path), path) {
                let problem = format!("two files have names that read as {}", twin.display());
                return refuse(problem, "give them names in UTF-8");
            }
        }
        if listing.files.is_empty() {
            return refuse(
                format!("the folder {} holds no file", folder.display()),
                "check that the writer ran, and where it saved",
            );
        }
        // Two checkpoints may be cut into shards differently, so shards are read through their index.
        let is_index =
            |(name, path): &(&String, &PathBuf)| name.ends_with(".index.json") && path.is_file();
        let indices = listing.files.iter().filter(is_index);
        let shards: BTreeSet<PathBuf> = indices.flat_map(|(_, path)| shards_of(path)).collect();
        listing.files.retain(|name, path| name.ends_with(".index.json") || !shards.contains(path));
        Ok(listing)
    }
}
