//! A check of two files, each of one tensor or of many.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use crate::Op;
use congruence_schema::{Attributes, Backend, Dtype, Flag, Outcome, RuntimeCell, Verdict, grouped};

use super::conform::as_declared;
use super::distance::Distance;
use super::loading::{Opened, open_input, shaped};
use super::pairing::Files;
use super::{Check, CheckError, Checked, Dump, numbers, refuse};
use crate::files::{Entry, Hints, Loaded, SavedAs, Stamp};
use crate::ir::{Element, TensorSpec};
use crate::{MAX_ELEMENTS, Tensor, Tolerance};

/// What `congruence check` is given. Any file may be written `FILE:TENSOR`, to take one of many.
/// The reference and the candidate may both be folders.
#[derive(Debug, Clone, Default)]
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
    /// Of many tensors, a name of the reference's and the candidate's for it. A `*` is any text, and a
    /// name stands for all below it too.
    pub rename: Vec<(String, String)>,
    /// The reference's names, in the order of execution.
    pub order: Vec<String>,
    /// A second run of the candidate.
    pub rerun: Option<PathBuf>,
    /// Whether to leave the hashes out of the cells. They take far longer than the comparison.
    pub unhashed: bool,
    /// Whether to map large outputs into memory instead of reading them. A process whose mapped file is
    /// cut short meanwhile gets `SIGBUS`, so this suits a command and not a server.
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

    /// Every cell, and an error for each name that lacks its pair, so that a ledger shows no pass
    /// where the check gave none. They are called after the files that these two names stand for.
    pub fn cells_to_record(
        &mut self,
        [oracle, kernel]: [&str; 2],
        backend: Backend,
    ) -> Vec<RuntimeCell> {
        self.attribute_to(Some(kernel), backend);
        let mut cells = Vec::from_iter(self.tensors().iter().map(|checked| checked.cell.clone()));
        if let Self::Many(dump) = self {
            cells.extend(dump.unchecked().map(|(name, side)| {
                let why = format!("The {side} lacks it, so it was not checked.");
                let cell = Checked::unmeasured(Verdict::error(why)).cell;
                RuntimeCell { kernel: format!("{kernel}:{name}"), backend, ..cell }
            }));
        }
        cells.iter_mut().for_each(|cell| oracle.clone_into(&mut cell.oracle));
        cells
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

impl FileCheck {
    /// Two files, with every option at its default.
    pub fn new(reference: impl Into<PathBuf>, candidate: impl Into<PathBuf>) -> Self {
        Self { reference: reference.into(), candidate: candidate.into(), ..Self::default() }
    }

    /// Reads the files and compares them. If one is written meanwhile, there is no result.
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
        let mut stamps = Vec::new();
        // Mapped elements that change between two passes break what the second takes for granted.
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            match self.reference.is_dir() || self.candidate.is_dir() {
                true => self.folders(&mut stamps).map(FilesChecked::Many),
                false => self.files(&mut stamps),
            }
        }));
        stamps.iter().try_for_each(Stamp::verify)?;
        let mut checked = result.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        if let FilesChecked::Many(dump) = &mut checked {
            dump.settle(self)?;
        }
        Ok(checked)
    }

    /// Compares one entry of each file.
    pub(super) fn one(
        &self,
        files: &mut Files,
        stock: usize,
        ours: usize,
    ) -> Result<Checked, CheckError> {
        let plain = [files.reference.is_plain(stock), files.candidate.is_plain(ours)];
        let named = [files.candidate.name(ours), files.reference.name(stock)]
            .map(|name| self.output_named(name));
        let output = named[0].or(named[1]).or(self.op.map(|op| &op.signature().outputs[0]));
        let packed = output.is_some_and(|it| it.element == Element::Fixed(Dtype::Uint8));
        let integers = output.and_then(|it| match it.element {
            Element::Fixed(dtype) if !dtype.is_float() => Some(dtype),
            _ => None,
        });
        let (mut reference, mut candidate) =
            self.outputs(files, [stock, ours], packed, integers)?;
        self.check_size(&reference.tensor, &candidate.tensor)?;
        let mut notes =
            [std::mem::take(&mut reference.notes), std::mem::take(&mut candidate.notes)].concat();
        notes.extend(numbers::reconcile(&mut reference.tensor, &mut candidate.tensor, plain));
        let mut rerun = self.second_run(files, ours, &candidate.tensor, &mut notes)?;
        let floats = candidate.tensor.dtype().is_float();
        let is_its_kind = floats
            || self.op.is_some_and(|op| op.domain() == "image")
            || output.is_some_and(|it| {
                it.element.is_whole() || matches!(it.element, Element::Chosen(_))
            });
        let mut printed_inputs = String::new();
        let call = match self.op {
            Some(op) if is_its_kind && !self.inputs.is_empty() => {
                let (call, coarse) = self.call(
                    op,
                    (output.map(|it| it.element), &candidate),
                    &mut notes,
                    files.stamps,
                )?;
                printed_inputs = coarse.join(", and ");
                Some(call.for_output(output.map_or("", |it| it.name))?)
            }
            Some(_) if is_its_kind => {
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
        let are_indices = !floats && is_its_kind;
        if let Some(dtype) = self
            .dtype
            .filter(|&dtype| dtype != candidate.tensor.dtype() && !plain[1] && !are_indices)
        {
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
                // Rounding a second run could give it the first one's bits.
                let Some(second) = rerun.as_ref().map_or(Some(None), |it| narrowed(it).map(Some))
                else {
                    return refuse(
                        format!("--dtype is {dtype}, but the second run holds {stated} values"),
                        "save both runs the same way",
                    );
                };
                (candidate.tensor, rerun) = (narrow, second);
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

        if let Some(call) = call.as_ref().filter(|it| it.is_list()) {
            let cut = |side: &mut Opened, list: &mut Tensor| {
                if let Some(count) = self.other_output(side, "count", Dtype::Int32)? {
                    *list = call
                        .shortened(as_declared(call, list).unwrap_or_else(|| list.clone()), &count);
                }
                Ok::<_, CheckError>(())
            };
            cut(&mut files.reference, &mut reference.tensor)?;
            cut(&mut files.candidate, &mut candidate.tensor)?;
            files.rerun.iter_mut().zip(&mut rerun).try_for_each(|(side, list)| cut(side, list))?;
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
        let is_exact = printed_inputs.is_empty() && printed[1] == Default::default();
        if let Some(call) = call
            .as_ref()
            .filter(|it| is_exact && it.entry.definition.together.is_some() || it.is_list())
        {
            let each = call
                .outputs()
                .map(|(name, dtype, _)| self.other_output(&mut files.candidate, name, dtype));
            let mut outputs: Vec<_> =
                each.map_while(Result::transpose).collect::<Result<_, _>>()?;
            if let Some(list) = outputs.first_mut().filter(|_| call.is_list()) {
                list.clone_from(&candidate.tensor);
            }
            call.judge_together(&outputs, &mut checked.cell.verdict);
        }
        // A tensor of zeros may never have been written, but a count of 0 or a `False` was.
        if plain == [true; 2] && candidate.tensor.shape().is_empty() {
            checked.cell.verdict.flags.remove(&Flag::Vacuous);
        }
        if files.are_dumps && floats && checked.verdict().outcome() == Outcome::Failed {
            let tensors = [Some(&candidate.tensor), rerun.as_ref()].into_iter().flatten();
            let each =
                tensors.map(|it| Distance::of(&reference.tensor, it, checked.relative_error));
            checked.distance = each.max_by(|a, b| a.element.total_cmp(&b.element));
        }
        let mut seen = BTreeSet::new();
        notes.append(&mut checked.cell.verdict.notes);
        notes.retain(|note| seen.insert(note.clone()));
        checked.cell.verdict.notes = notes;
        checked.cell.op = self.op.map(|op| op.to_string());
        checked.cell.oracle = file_name(&self.reference);
        Ok(checked)
    }

    /// One of the op's outputs, if a side holds it. `dtype` is for one that states none.
    fn other_output(
        &self,
        side: &mut Opened,
        name: &str,
        dtype: Dtype,
    ) -> Result<Option<Tensor>, CheckError> {
        let is_it =
            |&at: &usize| self.output_named(side.name(at)).is_some_and(|it| it.name == name);
        let Some(at) = side.chosen.iter().copied().find(is_it) else { return Ok(None) };
        Ok(Some(side.read(at, &Hints { fallback_dtype: Some(dtype), ..Hints::default() })?.tensor))
    }

    /// Which of the op's several outputs an archive means by a name, or a saved tuple by a place.
    pub(super) fn output_named(&self, name: &str) -> Option<&'static TensorSpec> {
        let outputs = Some(self.op?.signature().outputs).filter(|outputs| outputs.len() > 1)?;
        outputs
            .iter()
            .find(|output| output.name == name)
            .or_else(|| outputs.get(name.parse::<usize>().ok()?))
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

    /// The reference and the candidate. What one does not state, it takes from the other, or else from the op.
    fn outputs(
        &self,
        files: &mut Files,
        [stock, ours]: [usize; 2],
        packed: bool,
        integers: Option<Dtype>,
    ) -> Result<(Loaded, Loaded), CheckError> {
        let [stock_entry, our_entry] =
            [files.reference.entry(stock), files.candidate.entry(ours)].map(Clone::clone);
        let shape = self.shape.clone().or_else(|| shared_shape(&stock_entry, &our_entry));
        // The dtype of a plain number says nothing of the other side's.
        let lent = |entry: &Entry| entry.dtype.filter(|_| entry.saved_as == SavedAs::Tensor);
        let read = |side: &mut Opened, at, other: &Entry| {
            let (dtype, fallback_dtype) = match side.is_plain(at) {
                true => (self.dtype.filter(|_| lent(other).is_none()), lent(other)),
                false => (self.dtype, other.dtype.or(integers)),
            };
            let mut loaded =
                side.read(at, &Hints { dtype, fallback_dtype, shape: shape.clone(), packed })?;
            if let Some(shape) = &self.shape {
                loaded.tensor = shaped(loaded.tensor, shape, &side.path)?;
            }
            Ok::<_, CheckError>(loaded)
        };
        Ok((
            read(&mut files.reference, stock, &our_entry)?,
            read(&mut files.candidate, ours, &stock_entry)?,
        ))
    }

    fn second_run(
        &self,
        files: &mut Files,
        ours: usize,
        first: &Tensor,
        notes: &mut Vec<String>,
    ) -> Result<Option<Tensor>, CheckError> {
        let Some(rerun) = &mut files.rerun else { return Ok(None) };
        let name = files.candidate.name(ours);
        let namesake = rerun.chosen.iter().copied().find(|&at| rerun.name(at) == name);
        let alone = rerun.only_tensor().filter(|_| files.candidate.only_tensor() == Some(ours));
        let Some(at) = namesake.or(alone) else {
            return refuse(format!("the second run lacks {name:?}"), rerun.listing());
        };
        let hints = Hints {
            packed: first.dtype() == Dtype::Uint8,
            dtype: self.dtype,
            fallback_dtype: Some(first.dtype()),
            shape: Some(first.shape().to_vec()),
        };
        let Loaded { mut tensor, notes: assumed, .. } = rerun.read(at, &hints)?;
        notes.extend(assumed);
        if rerun.is_plain(at) {
            tensor = tensor.exactly_as(first.dtype()).unwrap_or(tensor);
        }
        shaped(tensor, first.shape(), &rerun.path).map(Some)
    }
}

/// The shape that two outputs are read in, where one or both state none.
fn shared_shape(stock: &Entry, ours: &Entry) -> Option<Vec<usize>> {
    // A table whose first row or column may be labels has several readings, the likeliest first.
    let readings = |entry: &Entry| {
        let shapes = entry.shape.iter().chain(&entry.other_shapes);
        Vec::from_iter(shapes.map(|shape| (entry.dtype.is_some(), shape.clone())))
    };
    let count = |(_, shape): &(bool, Vec<usize>)| shape.iter().product::<usize>();
    let (stock, ours) = (readings(stock), readings(ours));
    let mut pairs = ours.iter().flat_map(|a| stock.iter().map(move |b| [Some(a), Some(b)]));
    let fitting = pairs.find(|[a, b]| a.map(count) == b.map(count));
    // Of two texts, the one with rows gives the shape.
    let shapes = fitting.unwrap_or([ours.first(), stock.first()]).into_iter().flatten();
    shapes.max_by_key(|(stated, shape)| (*stated, shape.len())).map(|(_, shape)| shape.clone())
}

pub(super) fn file_name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
