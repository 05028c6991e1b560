//! A check of two files, each of one tensor or of many.

use std::collections::BTreeSet;
use std::path::PathBuf;

use congruence_schema::{Attributes, Backend, Dtype, Op, Outcome, Verdict, grouped};

use super::loading::{Opened, open_input, shaped};
use super::{Check, CheckError, Checked, Dump, refuse};
use crate::files::{Hints, Loaded};
use crate::{MAX_ELEMENTS, Tensor, Tolerance};

/// What `congruence check` is given. Any file may be written `FILE:TENSOR`, to take one of many.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FileCheck {
    /// What the candidate should be.
    pub reference: PathBuf,
    /// The output under test.
    pub candidate: PathBuf,
    /// The op that both computed.
    pub op: Option<Op>,
    /// Its inputs in order. Each is `FILE`, with `NAME=` before it and `@SHAPE` after it if need be.
    pub inputs: Vec<PathBuf>,
    /// Its attributes.
    pub attributes: Attributes,
    /// The dtype of whatever states none, or was widened to be saved.
    pub dtype: Option<Dtype>,
    /// The shape of outputs that are raw or flat.
    pub shape: Option<Vec<usize>>,
    /// In place of the default.
    pub tolerance: Option<Tolerance>,
    /// Of many tensors, only those whose names begin with one of these.
    pub only: Vec<String>,
    /// A second run of the candidate.
    pub rerun: Option<PathBuf>,
    /// Whether to leave the hashes out of the cells. They take far longer than the comparison.
    pub unhashed: bool,
    /// Whether to map large outputs into memory instead of reading them. A process whose mapped file is
    /// cut short meanwhile is killed, so this suits a command and not a server.
    pub mapped: bool,
}

/// What a [`FileCheck`] found. It displays as the report that `congruence check` prints.
#[derive(Debug, Clone)]
pub enum FilesChecked {
    /// Each file held one tensor.
    One(Box<Checked>),
    /// Tensors were paired by name.
    Many(Dump),
}

impl FilesChecked {
    /// Every comparison.
    pub fn tensors(&self) -> &[Checked] {
        match self {
            Self::One(checked) => std::slice::from_ref(checked),
            Self::Many(dump) => &dump.tensors,
        }
    }

    /// Says in the cells whose output the candidate is. A dump's tensors keep their names, after the
    /// kernel's.
    pub fn attribute_to(&mut self, kernel: Option<&str>, backend: Backend) {
        let (tensors, of_many) = match self {
            Self::One(checked) => (std::slice::from_mut(&mut **checked), false),
            Self::Many(dump) => (&mut dump.tensors[..], true),
        };
        for Checked { cell, .. } in tensors {
            cell.backend = backend;
            if let Some(kernel) = kernel {
                cell.kernel =
                    if of_many { format!("{kernel}:{}", cell.kernel) } else { kernel.to_owned() };
            }
        }
    }

    /// Whether every tensor that was compared agrees, and none is missing.
    pub fn agrees(&self) -> bool {
        let mut compared =
            self.tensors().iter().filter(|checked| checked.verdict().outcome() != Outcome::Skipped);
        self.outcome() < Outcome::Error && compared.all(Checked::agrees)
    }

    /// The colour that the whole has earned.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::One(checked) => checked.verdict().outcome(),
            Self::Many(dump) => dump.outcome(),
        }
    }
}

/// The open files of one check.
struct Files {
    reference: Opened,
    candidate: Opened,
    rerun: Option<Opened>,
}

impl FileCheck {
    /// Two files, with every option at its default.
    pub fn new(reference: impl Into<PathBuf>, candidate: impl Into<PathBuf>) -> Self {
        Self { reference: reference.into(), candidate: candidate.into(), ..Self::default() }
    }

    /// Reads the files and compares them.
    pub fn run(&self) -> Result<FilesChecked, CheckError> {
        if self.op.is_none() && !(self.inputs.is_empty() && self.attributes.is_empty()) {
            return refuse("inputs and attributes mean nothing without an op", "add --op");
        }
        if self.inputs.is_empty() && !self.attributes.is_empty() {
            return refuse(
                "attributes mean nothing without the op's inputs",
                "add --input for each",
            );
        }
        let open = |path| Opened::new(path).map(|opened| opened.mapping(self.mapped));
        let rerun = self.rerun.as_deref().map(open).transpose()?;
        let mut files =
            Files { reference: open(&self.reference)?, candidate: open(&self.candidate)?, rerun };
        let both_single = files.reference.chosen.len() == 1 && files.candidate.chosen.len() == 1;
        // A mistyped prefix must not quietly leave its tensors out.
        let matches = |side: &Opened, at: usize, only: &String| side.name(at).starts_with(only);
        let reference = &files.reference;
        if let Some(only) = self
            .only
            .iter()
            .find(|only| !reference.chosen.iter().any(|&at| matches(reference, at, only)))
        {
            return refuse(
                format!("no name in {} begins with {only:?}", reference.path.display()),
                reference.listing(),
            );
        }
        for side in [&mut files.reference, &mut files.candidate] {
            let wanted = |&at: &usize| {
                self.only.is_empty() || self.only.iter().any(|only| matches(side, at, only))
            };
            side.chosen = side.chosen.iter().copied().filter(wanted).collect();
        }
        if !both_single || files.candidate.chosen.is_empty() {
            return self.many(&mut files).map(FilesChecked::Many);
        }
        let (stock, ours) = (files.reference.chosen[0], files.candidate.chosen[0]);
        let mut checked = self.one(&mut files, stock, ours)?;
        let names = [files.reference.name(stock), files.candidate.name(ours)];
        if names[0] != names[1] && !names.contains(&"") {
            checked
                .cell
                .verdict
                .notes
                .push(format!("{:?} was compared with {:?}.", names[0], names[1]));
        }
        checked.cell.kernel = file_name(&self.candidate);
        Ok(FilesChecked::One(Box::new(checked)))
    }

    fn many(&self, files: &mut Files) -> Result<Dump, CheckError> {
        let (in_reference, in_candidate) = (files.reference.by_name(), files.candidate.by_name());
        let names = |side: &Opened| {
            side.chosen.iter().map(|&at| side.name(at).to_owned()).collect::<Vec<_>>()
        };
        let (mut paired, only_in_reference): (Vec<_>, _) =
            names(&files.reference).into_iter().partition(|name| in_candidate.contains_key(name));
        let only_in_candidate = names(&files.candidate)
            .into_iter()
            .filter(|name| !in_reference.contains_key(name))
            .collect();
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
            return refuse(
                problem,
                "save both under the same names, or pick one of each with FILE:NAME",
            );
        }
        if paired.len() > 1 && (self.op.is_some() || self.shape.is_some()) {
            return refuse(
                "--op and --shape describe one tensor, and these files hold several",
                "pick one of each with FILE:NAME",
            );
        }
        let mut tensors = Vec::new();
        for name in paired {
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
                // One tensor that cannot be compared must not hide what the others show.
                self.one(files, stock, ours)
                    .unwrap_or_else(|error| Checked::unmeasured(Verdict::error(error.to_string())))
            };
            (checked.cell.kernel, checked.cell.oracle) = (name, file_name(&self.reference));
            tensors.push(checked);
        }
        Ok(Dump {
            tensors,
            only_in_reference,
            only_in_candidate,
            by_name: keeps_order == [false; 2],
        })
    }

    fn one(&self, files: &mut Files, stock: usize, ours: usize) -> Result<Checked, CheckError> {
        let (mut reference, mut candidate) = self.outputs(files, stock, ours)?;
        self.check_size(&reference.tensor, &candidate.tensor)?;
        let mut notes =
            [std::mem::take(&mut reference.notes), std::mem::take(&mut candidate.notes)].concat();
        let mut rerun = self.second_run(files, ours, &candidate.tensor)?;
        let floats = candidate.tensor.dtype().is_float();
        let mut printed_inputs = String::new();
        let call = match self.op {
            Some(op) if floats && !self.inputs.is_empty() => {
                let (call, coarse) = self.call(op, &candidate.tensor, &mut notes)?;
                printed_inputs = coarse.join(", and ");
                Some(call)
            }
            Some(_) if floats => {
                notes.push(
                    "With no inputs there is no truth, and the op only names the cell.".to_owned(),
                );
                None
            }
            Some(_) => {
                self.inputs.iter().try_for_each(|input| open_input(input).map(drop))?;
                notes.push("The outputs are not floats, so there is no truth, and the op only names the cell.".to_owned());
                None
            }
            None => None,
        };

        // NumPy has no bf16 or fp8, so such tensors are often widened before they are saved.
        if let Some(dtype) = self.dtype.filter(|&dtype| dtype != candidate.tensor.dtype()) {
            let stated = candidate.tensor.dtype();
            let narrowed = |wide: &Tensor| {
                wide.exactly_as(dtype)
                    .filter(|_| dtype.size() < stated.size() && dtype.is_float() == floats)
            };
            let inputs = call.iter().flat_map(|call| call.stored_inputs().map(|(_, input)| input));
            let meant_for_another =
                inputs.chain([&reference.tensor]).any(|tensor| tensor.dtype() == dtype);
            if let Some(narrow) = narrowed(&candidate.tensor) {
                notes.push(format!("The candidate is stored as {stated}, holds only {dtype} values, and was compared as {dtype}."));
                (candidate.tensor, rerun) = (narrow, rerun.map(|rerun| rerun.cast(dtype)));
            } else if !meant_for_another {
                let problem = format!(
                    "--dtype is {dtype}, but {} holds {stated} values",
                    files.candidate.path.display()
                );
                return refuse(
                    problem,
                    "leave out --dtype: it is for files that state none, or that were widened to be saved",
                );
            }
        }

        let printed = [reference.coarse, candidate.coarse];
        let check = Check::new(&reference.tensor, &candidate.tensor);
        let check = Check {
            call: call.as_ref(),
            tolerance: self.tolerance,
            rerun: rerun.as_ref(),
            printed,
            hashed: !self.unhashed,
            ..check
        };
        let mut checked = match printed_inputs.is_empty() {
            true => check.run()?,
            false => check.run_on_printed_inputs(&printed_inputs)?,
        };
        let mut seen = BTreeSet::new();
        notes.append(&mut checked.cell.verdict.notes);
        notes.retain(|note| seen.insert(note.clone()));
        checked.cell.verdict.notes = notes;
        checked.cell.op = self.op.map(|op| op.to_string());
        checked.cell.oracle = file_name(&self.reference);
        Ok(checked)
    }

    /// Past the limit of a tensor in memory, two mapped ones can only be compared as they lie.
    fn check_size(&self, reference: &Tensor, candidate: &Tensor) -> Result<(), CheckError> {
        let (dtype, len) = (candidate.dtype(), candidate.len());
        let as_they_lie = reference.dtype() == dtype && self.dtype.is_none_or(|it| it == dtype);
        if len <= MAX_ELEMENTS || (as_they_lie && self.inputs.is_empty()) {
            return Ok(());
        }
        refuse(
            format!(
                "the outputs have {} elements, and past 2^28 they can be neither converted nor held against truth",
                grouped(len as u64)
            ),
            "save both in one dtype and leave out the inputs, or check a slice",
        )
    }

    /// The reference and the candidate. What one does not state, it takes from the other.
    fn outputs(
        &self,
        files: &mut Files,
        stock: usize,
        ours: usize,
    ) -> Result<(Loaded, Loaded), CheckError> {
        let [stock_entry, our_entry] =
            [files.reference.entry(stock), files.candidate.entry(ours)].map(Clone::clone);
        // Of two texts, the one with rows gives the shape.
        let shapes = [&our_entry, &stock_entry]
            .into_iter()
            .filter_map(|entry| Some((entry.dtype.is_some(), entry.shape.clone()?)));
        let shape = self.shape.clone().or(shapes
            .max_by_key(|(stated, shape)| (*stated, shape.len()))
            .map(|(_, shape)| shape));
        let read = |side: &mut Opened, at, fallback_dtype| {
            let mut loaded =
                side.read(at, &Hints { dtype: self.dtype, fallback_dtype, shape: shape.clone() })?;
            if let Some(shape) = &self.shape {
                loaded.tensor = shaped(loaded.tensor, shape, &side.path)?;
            }
            Ok::<_, CheckError>(loaded)
        };
        Ok((
            read(&mut files.reference, stock, our_entry.dtype)?,
            read(&mut files.candidate, ours, stock_entry.dtype)?,
        ))
    }

    fn second_run(
        &self,
        files: &mut Files,
        ours: usize,
        first: &Tensor,
    ) -> Result<Option<Tensor>, CheckError> {
        let Some(rerun) = &mut files.rerun else { return Ok(None) };
        let name = files.candidate.name(ours);
        let Some(&at) =
            rerun.chosen.iter().find(|&&at| rerun.chosen.len() == 1 || rerun.name(at) == name)
        else {
            return refuse(format!("the second run lacks {name:?}"), rerun.listing());
        };
        let hints = Hints {
            dtype: self.dtype,
            fallback_dtype: Some(first.dtype()),
            shape: Some(first.shape().to_vec()),
        };
        shaped(rerun.read(at, &hints)?.tensor, first.shape(), &rerun.path).map(Some)
    }
}

fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
