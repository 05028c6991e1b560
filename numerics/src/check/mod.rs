//! Any two tensors: the verdict, and the causes of their difference.

mod among;
mod attributes;
mod carried;
#[cfg(test)]
mod catalogue_tests;
mod checked;
mod conform;
mod distance;
mod dump;
mod error;
mod folders;
mod from_files;
mod identify;
mod loading;
mod names;
mod numbers;
mod pairing;
mod printed;
mod recognise;
mod text;

use std::borrow::Cow;

use congruence_schema::{Dtype, grouped};

pub use self::checked::Checked;
pub use self::dump::Dump;
pub use self::error::CheckError;
use self::error::refuse;
pub use self::from_files::{FileCheck, FilesChecked};
pub use self::identify::{Identified, Match, identify};
pub use self::loading::read_inputs;
use crate::compare::{self, Ensemble, OutputTruth, Pair, Spread};
use crate::diagnose::{self, Comparison};
use crate::files::Coarse;
use crate::ops::MAX_WORK;
use crate::{Call, Format, Library, Op, Tensor, Tolerance, shape_text};

/// A comparison of a candidate with a reference.
///
/// ```
/// use congruence_numerics::{Case, Check, Op, Tensor};
///
/// let call = Case::quick(Op::ReduceSum, 0)[2].call();
/// let [cols] = call.numbers(["cols"]);
/// let backward = call.floats("x").chunks(cols).map(|row| row.iter().rev().sum());
/// let mine = Tensor::from_f32(call.output_shape(), backward.collect())?;
///
/// let checked = Check::new(&call.reference(), &mine).of(&call).run()?;
/// assert!(checked.agrees(), "{checked}");
/// assert_eq!(checked.verdict().causes[0].cause, "reduction_order");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy)]
#[must_use = "a check does nothing until it is run"]
pub struct Check<'a> {
    reference: &'a Tensor,
    candidate: &'a Tensor,
    call: Option<&'a Call>,
    ensemble: Option<Ensemble<'a>>,
    tolerance: Option<Tolerance>,
    rerun: Option<&'a Tensor>,
    /// How coarsely the reference and the candidate were printed.
    printed: [Option<Coarse>; 2],
    hashed: bool,
    diagnosed: bool,
    /// Whether a reference that seems wrong puts the attributes that were left out in doubt.
    doubts: bool,
}

impl<'a> Check<'a> {
    /// Two tensors of one shape. A wider reference is rounded once to the candidate's dtype.
    pub fn new(reference: &'a Tensor, candidate: &'a Tensor) -> Self {
        let (call, ensemble, tolerance, rerun, printed) = Default::default();
        let (hashed, diagnosed, doubts) = (true, true, true);
        Self {
            reference,
            candidate,
            call,
            ensemble,
            tolerance,
            rerun,
            printed,
            hashed,
            diagnosed,
            doubts,
        }
    }

    /// The op and inputs that both came from. They give truth, the bound, and replay.
    pub fn of(self, call: &'a Call) -> Self {
        Self { call: Some(call), ..self }
    }

    /// Evaluations of the function that both came from. They give truth and a bound where there is no op.
    pub fn among(self, ensemble: Ensemble<'a>) -> Self {
        Self { ensemble: Some(ensemble), ..self }
    }

    /// Leaves the hashes out of the cell. They take far longer than the comparison.
    pub fn unhashed(self) -> Self {
        Self { hashed: false, ..self }
    }

    /// Looks for no cause. A failure stands, but a fault that only the diagnosis shows goes unseen.
    pub fn undiagnosed(self) -> Self {
        Self { diagnosed: false, ..self }
    }

    /// In place of the default: the bound where there is a truth, else [`Tolerance::Scaled`].
    pub fn within(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// A second run of the candidate on the same inputs, which shows nondeterminism. The worse of
    /// the two is judged.
    pub fn rerun(self, output: &'a Tensor) -> Self {
        Self { rerun: Some(output), ..self }
    }

    fn run_as_given(self) -> Result<Checked, CheckError> {
        self.check_shapes()?;
        let first = self.run_once()?;
        let Some(rerun) = self.rerun.filter(|&rerun| rerun != self.candidate) else {
            return Ok(first);
        };
        let mut second =
            Self { candidate: rerun, rerun: Some(self.candidate), ..self }.run_once()?;
        second
            .cell
            .verdict
            .notes
            .push("The figures are the second run's, which is the worse.".to_owned());
        let badness = |checked: &Checked| (!checked.agrees(), checked.verdict().outcome());
        Ok(if badness(&second) > badness(&first) { second } else { first })
    }

    fn run_once(self) -> Result<Checked, CheckError> {
        let (dtype, mut notes) = (self.candidate.dtype(), Vec::new());
        let reference = self.in_candidate_dtype(&mut notes)?;
        let pair = Pair { ours: self.candidate, stock: &reference };
        let spread = self.spread(pair)?;
        let truth = self.truth(pair, &mut notes)?.or_else(|| spread.as_ref().map(Spread::truth));
        let tolerance = match (self.tolerance, &truth) {
            (Some(Tolerance::Bound(_)), None) => {
                let help = "give --op and its inputs, or name another tolerance";
                return refuse(
                    format!("a bound needs truth, and there is none. {}", notes.join(" "))
                        .trim_end(),
                    help,
                );
            }
            (Some(stated), _) => stated,
            (None, Some(_)) if !self.has_only_a_coarse_bound() => {
                Tolerance::Bound(Library::Standard)
            }
            (None, _) => Tolerance::without_truth(dtype),
        };
        let (mut verdict, mut survey) =
            compare::judged(pair, truth.as_ref(), tolerance, self.blur());
        spread.iter().for_each(|spread| Self::test_noise(spread, &mut verdict, &mut survey));
        verdict.declared_tolerance = Some(tolerance.to_string());
        if self.hashed {
            compare::hash(pair, &mut verdict);
            verdict.input_sha256 = self.call.map(|call| call.input_sha256().to_string());
        }
        verdict.notes.splice(..0, notes);
        let unrounded =
            Some(self.reference).filter(|wide| wide.dtype() != dtype && dtype.is_float());
        let call = self.call.filter(|_| dtype.is_float() || truth.is_some());
        let comparison = Comparison {
            pair,
            survey: &survey,
            call,
            truth: truth.as_ref(),
            unrounded,
            rerun: self.rerun,
            declared: tolerance,
            is_built_in: false,
        };
        let reference_seems_wrong = self.diagnosed && comparison.explain(&mut verdict);
        if let Some(ensemble) = self.ensemble.filter(|_| self.diagnosed && spread.is_some()) {
            Self::explain_by_truth(ensemble.truth, pair, &mut verdict);
        }
        if let Some(call) = call.filter(|_| reference_seems_wrong && self.doubts && truth.is_some())
        {
            self.doubt_the_call(call, &reference, &mut verdict);
        }
        let (relative_error, map) = (survey.difference.relative_error(), survey.map);
        self.qualify_by_printing(pair, &mut verdict)?;

        let mut checked = Checked::unmeasured(verdict);
        checked.cell.device = Some("unknown (saved tensors)".to_owned());
        checked.cell.dtype = Some(dtype);
        checked.cell.shape =
            Some(self.call.map_or_else(|| shape_text(self.candidate.shape()), Call::shape_text));
        if let Some(call) = self.call {
            checked.cell.op = Some(call.op().to_string());
            checked.cell.inputs =
                call.inputs().map(|(name, x)| (name.to_owned(), x.shape().to_vec())).collect();
            checked.cell.attributes = call.cell_attributes();
        }
        Ok(Checked { map, relative_error, missed: survey.miss.map(|it| it.sentence), ..checked })
    }

    /// Such a bound shows a mistake that both sides share, and is too wide to judge how far apart they are.
    fn has_only_a_coarse_bound(&self) -> bool {
        let is_coarse = |call: &Call| has_bound_of_f32(call) && !call.is_list();
        self.candidate.dtype() == Dtype::Float64 && self.call.is_some_and(is_coarse)
    }

    fn check_shapes(&self) -> Result<(), CheckError> {
        let (ours, stock) = (self.candidate.shape(), self.reference.shape());
        if ours != stock {
            let help = if ours.iter().rev().eq(stock) {
                "one may be transposed; NumPy saves `x.T` in the transposed shape"
            } else {
                "save both in one shape; nothing is broadcast or reshaped"
            };
            return refuse(
                format!(
                    "the shapes differ: the reference is {stock:?}, and the candidate {ours:?}"
                ),
                help,
            );
        }
        if self.candidate.is_empty() {
            return refuse(
                format!("both tensors are empty, with shape {ours:?}, so nothing was compared"),
                "save a case that has elements",
            );
        }
        if self
            .rerun
            .is_some_and(|rerun| (rerun.dtype(), rerun.shape()) != (self.candidate.dtype(), ours))
        {
            return refuse(
                "the second run has another dtype or shape than the candidate",
                "save both runs the same way",
            );
        }
        let Some(call) = self.call else { return Ok(()) };
        let wanted = call.output_shape();
        if folds_into(ours, wanted) {
            return Ok(());
        }
        let problem = format!(
            "{} of these inputs has shape {wanted:?}, and the outputs have {ours:?}",
            call.op()
        );
        refuse(
            problem,
            "check the order of the inputs, and attributes such as stride, padding and transpose_b",
        )
    }

    fn in_candidate_dtype(&self, notes: &mut Vec<String>) -> Result<Cow<'a, Tensor>, CheckError> {
        let (from, to) = (self.reference.dtype(), self.candidate.dtype());
        if from == to {
            return Ok(Cow::Borrowed(self.reference));
        }
        let mismatch =
            format!("the dtypes differ: the reference is {from}, and the candidate {to}");
        let converted = match (Format::of(from), Format::of(to)) {
            (Some(wide), Some(narrow)) if wide.holds(narrow) => {
                notes.push(format!(
                    "The reference is {from}, and was rounded once to the candidate's {to}."
                ));
                self.rounded_reference(narrow)
            }
            (None, None) if from.size() > to.size() && to != Dtype::Bool => {
                notes.push(format!(
                    "The reference is {from}, and was converted exactly to the candidate's {to}."
                ));
                let help = "save both in the wider dtype";
                return self.reference.exactly_as(to).map_or_else(
                    || refuse(format!("{mismatch}, which cannot hold its values"), help),
                    |fits| Ok(Cow::Owned(fits)),
                );
            }
            (Some(narrow), Some(wide)) if wide.holds(narrow) => {
                let help = format!(
                    "the reference must be at least as wide; swap the files, or add --dtype {from} if the candidate was widened to be saved"
                );
                return refuse(mismatch, help);
            }
            _ => {
                return refuse(
                    mismatch,
                    "save both in one dtype, or add --dtype if integers carry the bits of bf16, f16 or fp8",
                );
            }
        };
        Ok(Cow::Owned(converted))
    }

    /// e4m3 has no infinity, and libraries either saturate or store NaN. This does as the candidate.
    fn rounded_reference(&self, format: Format) -> Tensor {
        let most = format.greatest();
        let rounded =
            Tensor::rounded(self.candidate.dtype(), self.candidate.shape(), &|from, out| {
                self.reference.decode(from, out);
                for (wide, at) in out.iter_mut().zip(from..).filter(|_| format == Format::E4m3) {
                    *wide = if self.candidate.value(at).is_nan() {
                        *wide
                    } else {
                        wide.clamp(-most, most)
                    };
                }
            });
        rounded.expect("the shapes are equal")
    }

    fn truth(
        &self,
        pair: Pair,
        notes: &mut Vec<String>,
    ) -> Result<Option<OutputTruth<'a>>, CheckError> {
        let (Some(call), dtype) = (self.call, self.candidate.dtype()) else { return Ok(None) };
        if call.op().formula().is_none() {
            return Ok(None);
        }
        if dtype.is_float() != call.output_dtype().is_float() {
            notes.push(format!("The outputs are {dtype}, so the op and its inputs were not used."));
            return Ok(None);
        }
        // Carrying a bound through a formula costs far more than the formula does.
        let is_carried = call.entry.definition.truth.is_none()
            && call.op().declarations().is_empty()
            && call.has_noise();
        let work = call.work().saturating_mul(if is_carried { 16 } else { 1 });
        // A truth that is judged by norm comes from an FFT, however long the formula takes.
        if work > MAX_WORK && call.judged_by_norm().is_none() {
            let problem = format!(
                "this {} takes {} operations, and the limit is 2^37",
                call.op(),
                grouped(work as u64)
            );
            return refuse(problem, "check a slice of it, or leave out the inputs");
        }
        let Some(format) = Format::of(dtype) else {
            return Ok(Some(OutputTruth::of_answers(call, pair)));
        };
        let wide = call
            .stored_inputs()
            .filter(|(_, input)| input.dtype() == Dtype::Float64 && format != Format::F64);
        notes.extend(wide.map(|(name, _)| {
            format!("The input {name} is float64, and was rounded once to float32.")
        }));
        // A factor of 0.3 is an f32 to a kernel and an f64 to NumPy, and neither is wrong.
        let has_two_readings = matches!(call.op(), Op::Scale | Op::LeakyRelu | Op::Clamp);
        let readings = has_two_readings.then(|| diagnose::f64_truth(call, format == Format::F64));
        let truth = match format {
            Format::F64 if has_bound_of_f32(call) => {
                notes.push(format!("In float64, {} has only the bound of float32.", call.op()));
                let truths = call.truth(Library::Standard).into_iter();
                // An attribute may not have been rounded.
                let truths =
                    truths.map(|it| if it.is_undefined() { it } else { it.roundings(1.0) });
                Some(OutputTruth::in_f64(call, truths.collect()))
            }
            Format::F64 => {
                diagnose::f64_truth(call, false).map(|truths| OutputTruth::in_f64(call, truths))
            }
            _ => OutputTruth::new(call, format),
        };
        let truth =
            truth.map(|it| it.allowing(self.blur(), readings.flatten().unwrap_or_default()));
        if truth.is_none() {
            notes.push(format!("In float64 there is no truth for {}, and so no bound.", call.op()));
        }
        Ok(truth.as_ref().and_then(|it| it.for_pair(pair)).or(truth))
    }
}

/// Whether an output in f64 is held to the bound of f32. Imaging libraries give f64 whatever they are given.
fn has_bound_of_f32(call: &Call) -> bool {
    let is_held = |(_, x): (_, &Tensor)| {
        x.dtype() != Dtype::Float64 || x.exactly_as(Dtype::Float32).is_some()
    };
    !call.op().is_in_pytorch() && call.stored_inputs().all(is_held)
}

/// Whether a shape is the wanted one, but for axes of length one and for leading axes that the op takes as one.
/// Neither changes an element's place.
fn folds_into(shape: &[usize], wanted: &[usize]) -> bool {
    let long = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&length| length > 1));
    let folded = |kept: usize| {
        let (leading, last) = shape.split_at(shape.len().saturating_sub(kept));
        long(&[&[leading.iter().product()], last].concat())
    };
    long(shape) == long(wanted)
        || folded(1) == long(wanted)
        || (wanted.len() == 2 && wanted[1] == 1 && folded(0) == long(wanted))
}
