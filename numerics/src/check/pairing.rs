//! Which entry of one file is compared with which of the other.

use std::collections::HashSet;
use std::path::Path;

use congruence_schema::{Flag, Verdict};

use super::from_files::file_name;
use super::loading::Opened;
use super::names::Renaming;
use super::{CheckError, Checked, Dump, FileCheck, FilesChecked, refuse};
use crate::Tolerance;
use crate::files::{Hints, SavedAs, Stamp};

/// The open files of one check.
pub(super) struct Files<'a> {
    pub reference: Opened,
    pub candidate: Opened,
    pub rerun: Option<Opened>,
    /// Whether other tensors are compared beside each.
    pub are_dumps: bool,
    /// Those of every file that the check has opened.
    pub stamps: &'a mut Vec<Stamp>,
}

impl FileCheck {
    /// Compares two files.
    pub(super) fn files(&self, stamps: &mut Vec<Stamp>) -> Result<FilesChecked, CheckError> {
        let mut files = self.open(stamps)?;
        let both_single = files.settle_single();
        if let Some(only) = self.narrow(&mut files) {
            return refuse(
                format!("no name in {} begins with {only:?}", files.reference.path.display()),
                files.reference.listing(),
            );
        }
        if !both_single || files.candidate.chosen.is_empty() {
            return self.many(&mut files).map(FilesChecked::Many);
        }
        let mut checked = self.single(&mut files)?;
        checked.cell.kernel = file_name(&self.candidate);
        Ok(FilesChecked::One(Box::new(checked)))
    }

    pub(super) fn open<'a>(&self, stamps: &'a mut Vec<Stamp>) -> Result<Files<'a>, CheckError> {
        let mut open = |path: &Path| {
            let opened = Opened::new(path)?.mapping(self.mapped);
            stamps.extend_from_slice(opened.stamps());
            Ok::<_, CheckError>(opened)
        };
        let mut rerun = self.rerun.as_deref().map(&mut open).transpose()?;
        let (reference, mut candidate) = (open(&self.reference)?, open(&self.candidate)?);
        if !self.rename.is_empty() {
            let renaming = Renaming::new(&self.rename)?;
            for side in rerun.iter_mut().chain([&mut candidate]) {
                side.aliases = renaming.in_reference(&reference.names(), &side.names())?;
            }
        }
        Ok(Files { reference, candidate, rerun, are_dumps: false, stamps })
    }

    /// Keeps only what `only` asks for. A mistyped prefix must not quietly leave its tensors out, so
    /// if one matches nothing in the reference, that is returned and nothing changes.
    pub(super) fn narrow(&self, files: &mut Files) -> Option<&String> {
        let reference = &files.reference;
        let is_used =
            |only: &String| reference.chosen.iter().any(|&at| reference.name(at).starts_with(only));
        if let Some(unused) = self.only.iter().find(|only| !is_used(only)) {
            return Some(unused);
        }
        let wanted =
            |name: &str| self.only.is_empty() || self.only.iter().any(|it| name.starts_with(it));
        for side in [&mut files.reference, &mut files.candidate] {
            side.keep(|side, at| wanted(side.name(at)));
            side.left_out.retain(|name| wanted(name));
        }
        None
    }

    /// Compares the one entry that each file has.
    pub(super) fn single(&self, files: &mut Files) -> Result<Checked, CheckError> {
        let (stock, ours) = (files.reference.chosen[0], files.candidate.chosen[0]);
        let mut checked = self.one(files, stock, ours)?;
        let notes = &mut checked.cell.verdict.notes;
        let names = [files.reference.name(stock), files.candidate.name(ours)];
        if names[0] != names[1] && !names.contains(&"") {
            notes.push(format!("{:?} was compared with {:?}.", names[0], names[1]));
        }
        let sides = [&files.reference, &files.candidate];
        notes.extend(sides.into_iter().filter_map(|side| side.note_left_out("not compared")));
        notes.dedup();
        Ok(checked)
    }

    /// Pairs the entries by name.
    pub(super) fn many(&self, files: &mut Files) -> Result<Dump, CheckError> {
        files.are_dumps = true;
        let (in_reference, in_candidate) = (files.reference.by_name(), files.candidate.by_name());
        // Tensors with the same elements agree, though only one carries a tag.
        let is_tag = |side: &Opened, at| side.entry(at).saved_as == SavedAs::Attribute;
        files.reference.keep(|it, at| !is_tag(it, at) || in_candidate.contains_key(it.name(at)));
        files.candidate.keep(|it, at| !is_tag(it, at) || in_reference.contains_key(it.name(at)));

        let names = |side: &Opened| {
            side.chosen.iter().map(|&at| side.name(at).to_owned()).collect::<Vec<_>>()
        };
        let (mut paired, only_in_reference): (Vec<_>, _) =
            names(&files.reference).into_iter().partition(|name| in_candidate.contains_key(name));
        let mut only_in_candidate = names(&files.candidate);
        only_in_candidate.retain(|name| !in_reference.contains_key(name));
        let keeps_order = [&files.reference, &files.candidate].map(Opened::keeps_saved_order);
        if keeps_order == [false, true] {
            paired.sort_by_key(|name| in_candidate[name]);
        }
        if paired.is_empty() {
            let problem = format!(
                "no tensor has the same name in both files: {}; {}",
                files.reference.listing(),
                files.candidate.listing()
            );
            return refuse(problem, "pair them with --rename, or pick one of each with FILE:NAME");
        }
        let is_plain = |name: &String| {
            files.reference.is_plain(in_reference[name])
                || files.candidate.is_plain(in_candidate[name])
        };
        let plain: Vec<bool> = paired.iter().map(|it| paired.len() > 1 && is_plain(it)).collect();
        let tensor_count = plain.iter().filter(|&&plain| !plain).count();
        let are_outputs = paired
            .iter()
            .zip(&plain)
            .all(|(name, &plain)| plain || self.output_named(name).is_some());
        if tensor_count != 1 && ((self.op.is_some() && !are_outputs) || self.shape.is_some()) {
            let outputs = Vec::from_iter(
                self.op.iter().flat_map(|op| op.signature().outputs).map(|it| it.name),
            );
            let or = if outputs.len() > 1 {
                format!(", or name them {}", outputs.join(" and "))
            } else {
                String::new()
            };
            return refuse(
                "--op and --shape describe one tensor, and these files hold several",
                format!("pick one of each with FILE:NAME{or}"),
            );
        }

        let mut not_compared = [&files.reference.left_out[..], &files.candidate.left_out].concat();
        let (for_numbers, mut tensors) = (self.for_numbers(), Vec::new());
        for (name, plain) in paired.into_iter().zip(plain) {
            let (stock, ours) = (in_reference[&name], in_candidate[&name]);
            let [stock_shape, our_shape] =
                [files.reference.entry(stock), files.candidate.entry(ours)]
                    .map(|entry| &entry.shape);
            let mut checked = if stock_shape == our_shape
                && our_shape.as_ref().is_some_and(|shape| shape.contains(&0))
            {
                Checked::unmeasured(Verdict::skipped(
                    "It is empty in both files, so nothing was compared.",
                ))
            } else {
                // Token ids beside logits must get neither the logits' rounding nor their tolerance.
                let exact = files.reference.entry(stock).exact_dtype;
                let exact = exact.filter(|_| exact == files.candidate.entry(ours).exact_dtype);
                let check = match exact {
                    Some(_) if self.op.is_none() => &Self { dtype: exact, ..self.for_numbers() },
                    _ if plain => &for_numbers,
                    _ => self,
                };
                // One tensor that cannot be compared must not hide what the others show.
                check
                    .one(files, stock, ours)
                    .unwrap_or_else(|error| Checked::unmeasured(Verdict::error(error.to_string())))
            };
            if plain && is_placeholder(&checked, &mut files.reference, stock) {
                not_compared.push(name);
                continue;
            }
            // A file of one bare tensor may have attributes too.
            let name = if name.is_empty() { file_name(&self.candidate) } else { name };
            (checked.cell.kernel, checked.cell.oracle) = (name, file_name(&self.reference));
            tensors.push(checked);
        }
        let mut seen = HashSet::new();
        not_compared.retain(|name| seen.insert(name.clone()));
        let by_name = keeps_order == [false; 2];
        Ok(Dump {
            tensors,
            only_in_reference,
            only_in_candidate,
            not_compared,
            by_name,
            ..Dump::default()
        })
    }

    /// Without the options that describe the tensor beside them.
    fn for_numbers(&self) -> Self {
        Self {
            dtype: self.dtype,
            tolerance: self.tolerance.filter(|it| !matches!(it, Tolerance::Bound(_))),
            unhashed: self.unhashed,
            ..Self::new(&self.reference, &self.candidate)
        }
    }
}

/// Whether both sides have the same infinity, as `best_loss` has at first. It shows nothing, but
/// unlike a tensor that has overflowed it does not put the rest in doubt.
fn is_placeholder(checked: &Checked, reference: &mut Opened, at: usize) -> bool {
    let verdict = checked.verdict();
    verdict.flags.contains(&Flag::NoContent)
        && verdict.diverged_count == Some(0)
        && (reference.read(at, &Hints::default()))
            .is_ok_and(|loaded| loaded.tensor.values().all(f64::is_infinite))
}

impl Files<'_> {
    /// Whether each file has one entry to compare. Plain numbers beside a lone tensor are left out
    /// if the other file is one entry under another name or none, since they can have no pair there.
    pub(super) fn settle_single(&mut self) -> bool {
        let (Some(stock), Some(ours)) =
            (self.reference.only_tensor(), self.candidate.only_tensor())
        else {
            return false;
        };
        let alone = [&self.reference, &self.candidate].map(|side| side.chosen.len() == 1);
        let names = [self.reference.name(stock), self.candidate.name(ours)];
        let shares_a_name = |one: &str, other: &Opened| {
            !one.is_empty() && other.chosen.iter().any(|&at| other.name(at) == one)
        };
        let is_single = match alone {
            [true, true] => true,
            [true, false] => !shares_a_name(names[0], &self.candidate),
            [false, true] => !shares_a_name(names[1], &self.reference),
            [false, false] => false,
        };
        if is_single {
            self.reference.keep(|_, at| at == stock);
            self.candidate.keep(|_, at| at == ours);
        }
        is_single
    }
}
