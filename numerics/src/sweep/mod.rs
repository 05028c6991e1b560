//! Judging unary kernels on every bit pattern, a stretch at a time and in little memory.
//!
//! The figures come from the same reference, truth and rules as any other cell's, over every input.
//! Only the causes come from a sample.

mod digest;
mod patterns;
mod witness;

use std::ops::Range;

use congruence_schema::{Control, Flag, Hash, Outcome, Status, Sweep, Verdict};
use rayon::prelude::*;

use self::digest::Digests;
pub use self::patterns::Patterns;
use self::witness::{Witness, Witnesses};
use crate::compare::{Difference, OutputTruth, Pair, Tally, control};
use crate::tensor::places::spread;
use crate::tensor::poison;
use crate::{Call, Check, Expected, Format, Library, Tensor, Tolerance};

/// The inputs that one thread takes at a time. With their truth they fit a core's cache. The hashes of
/// recorded cells depend on it.
const PIECE: usize = 1 << 13;

/// How many inputs from all over the range the diagnosis is given, beside the worst.
const SAMPLED: usize = 1 << 13;

/// Some kernels of one op, part of the way through their sweep.
#[derive(Debug)]
pub struct Sweeping {
    patterns: Patterns,
    /// A call of the op with its attributes, unless it has no formula.
    template: Option<Call>,
    /// How many inputs have been judged.
    done: usize,
    sampled: Vec<usize>,
    digests: Digests,
    kernels: Vec<Standing>,
}

/// What came of one stretch of the inputs.
#[derive(Debug)]
pub struct Stretch {
    /// Each kernel's, unless it has dropped out.
    pub outputs: Vec<Option<Tensor>>,
    /// With none, they are held against the reference.
    pub oracle: Option<Tensor>,
}

/// One kernel's results so far.
#[derive(Debug)]
struct Standing {
    stated: Option<Tolerance>,
    /// That, or else the default.
    declared: Tolerance,
    tally: Option<Tally>,
    /// The chains of its outputs' hashes, and of the oracle's.
    hashes: [Hash; 2],
    control: Option<Control>,
    witnesses: Witnesses,
}

/// One kernel's results on one piece.
struct Piece {
    tally: Tally,
    hashes: [Hash; 2],
    control: Option<Control>,
    witnesses: Vec<Witness>,
}

impl Sweeping {
    /// How many inputs a [`Stretch`] has, but for the last.
    pub const STRETCH: usize = 32 * PIECE;

    /// For one kernel of each of these promises, or of none. `template` is any call of a unary op, and
    /// gives its attributes; with none, or if its op has no formula, there is no truth, and the oracle's outputs must be given.
    pub fn new(patterns: Patterns, template: Option<&Call>, stated: &[Option<Tolerance>]) -> Self {
        let template = template.filter(|call| call.op().formula().is_some());
        let default = template
            .map_or(Tolerance::usual(patterns.dtype()), |_| Tolerance::Bound(Library::Standard));
        let kernel = |&stated: &Option<Tolerance>| Standing {
            stated,
            declared: stated.unwrap_or(default),
            tally: None,
            hashes: [Hash([0; 32]); 2],
            control: None,
            witnesses: Witnesses::default(),
        };
        Self {
            patterns,
            template: template.map(|it| {
                let blank =
                    Tensor::filled(patterns.dtype(), &[PIECE], 0).expect("a piece is small");
                on(it, blank.into_shared())
            }),
            done: 0,
            sampled: spread(patterns.count(), SAMPLED).collect(),
            digests: Digests::default(),
            kernels: stated.iter().map(kernel).collect(),
        }
    }

    /// The positions of each stretch, in order.
    pub fn stretches(patterns: Patterns) -> impl Iterator<Item = Range<usize>> {
        let count = patterns.count();
        (0..count).step_by(Self::STRETCH).map(move |from| from..count.min(from + Self::STRETCH))
    }

    /// Judges the next few stretches, each on one thread.
    ///
    /// # Panics
    /// If an output is shorter than its stretch, or if there is neither an oracle nor a template.
    pub fn take(&mut self, stretches: Vec<Stretch>) {
        let shared = |x: Option<Tensor>| x.map(Tensor::into_shared);
        let stretches = Vec::from_iter(stretches.into_iter().map(|Stretch { outputs, oracle }| {
            Stretch { outputs: outputs.into_iter().map(shared).collect(), oracle: shared(oracle) }
        }));
        let count = (stretches.len() * Self::STRETCH).min(self.patterns.count() - self.done);
        let piece = |from: usize| {
            let (within, len) = (from % Self::STRETCH, PIECE.min(count - from));
            self.judge(self.done + from, within..within + len, &stretches[from / Self::STRETCH])
        };
        let pieces = (0..count).into_par_iter().step_by(PIECE).with_min_len(Self::STRETCH / PIECE);
        let pieces: Vec<_> = pieces.map(piece).collect();
        for of_each in pieces {
            for (kernel, piece) in self.kernels.iter_mut().zip(of_each) {
                piece.into_iter().for_each(|piece| kernel.append(piece));
            }
        }
        self.done += count;
    }

    /// Each kernel's verdict. One that has missed any input gets an error.
    pub fn verdicts(self) -> Vec<Verdict> {
        self.kernels.iter().map(|kernel| self.verdict(kernel)).collect()
    }

    /// `start` counts from the start of the sweep, and `within` from that of the stretch.
    fn judge(&self, start: usize, within: Range<usize>, stretch: &Stretch) -> Vec<Option<Piece>> {
        let (Stretch { outputs, oracle }, len, dtype) =
            (stretch, within.len(), self.patterns.dtype());
        let inputs = || self.patterns.from(start).tensor(&[len]).expect("a piece is small");
        let call = self.template.as_ref().map(|template| on(template, inputs()));
        let stock = &match oracle {
            Some(oracle) => oracle.part(within.clone()),
            None => call.as_ref().expect("the reference knows the op").reference(),
        };
        let truth = call.as_ref().and_then(|call| OutputTruth::new(call, Format::of(dtype)?));
        let stock_hash = self.digests.of(stock);
        let [low, high] =
            [start, start + len].map(|end| self.sampled.partition_point(|&at| at < end));
        let echoes = Vec::from_iter(self.patterns.echoes(start..start + len).map(|at| at - start));
        let is_poison = |side: &Tensor, at| poison(dtype).map(u64::from) == Some(side.bits(at));

        let judge = |(kernel, output): (&Standing, &Option<Tensor>)| {
            let ours = &output.as_ref()?.part(within.clone());
            let pair = Pair { ours, stock };
            let mut difference = Difference::of(pair, kernel.declared);
            let is_echo = |&&at: &&usize| pair.differs(at) && is_poison(ours, at);
            difference.unwritten -= echoes.iter().filter(is_echo).count() as u64;
            let our_hash =
                if difference.diverged == 0 { stock_hash } else { self.digests.of(ours) };
            let tally = Tally::of(pair, difference, truth.as_ref(), kernel.declared);
            let sampled = self.sampled[low..high].iter().map(|at| at - start);
            let mut witnesses = Witness::of_piece(pair, truth.as_ref(), &tally, sampled, start);
            // The diagnosis would take these for unwritten.
            for &at in echoes.iter().filter(|&&at| is_poison(ours, at) || is_poison(stock, at)) {
                witnesses.retain(|it| it.at != start + at);
            }
            let control = (start + len == self.patterns.count()).then(|| control(stock));
            Some(Piece { tally, hashes: [our_hash, stock_hash], control, witnesses })
        };
        self.kernels.iter().zip(outputs).map(judge).collect()
    }

    fn verdict(&self, kernel: &Standing) -> Verdict {
        let (patterns, count) = (self.patterns, self.patterns.count());
        let (Some(tally), Some(control)) = (&kernel.tally, kernel.control) else {
            return Verdict::error("The sweep stopped short.");
        };
        let last = patterns.at(count - 1);
        let mut verdict =
            tally.verdict(patterns.dtype(), count as u64, Control { flipped: last, ..control });
        if verdict.status == Status::Error {
            return verdict;
        }
        let sample = kernel.witnesses.diagnosed(patterns, |inputs, ours, stock| {
            let Some(template) = &self.template else {
                // A fault outranks the default, and not a tolerance that was stated.
                let check = Check::new(&stock, ours);
                return match kernel.stated.into_iter().fold(check, Check::within).run() {
                    Ok(checked) => checked.cell.verdict,
                    Err(error) => Verdict::error(error.to_string()),
                };
            };
            Expected::of_oracle(&on(template, inputs), stock).diagnose(ours, kernel.declared)
        });
        // What zeros would pass everywhere, they pass on the sample. A fault that shows there is not
        // proven on every input, and the RMS of the worst inputs says nothing of the whole.
        let is_telling = sample.outcome() == Outcome::Failed
            && !matches!(kernel.stated, Some(Tolerance::Rms(_)));
        let suspected = (is_telling && verdict.agrees()).then_some(Flag::SuspectedFault);
        let blind =
            sample.flags.iter().filter(|flag| matches!(flag, Flag::Vacuous | Flag::NoContent));
        verdict.flags.extend(blind.copied().chain(suspected));
        (verdict.causes, verdict.worst, verdict.first) =
            (sample.causes, sample.worst, sample.first);
        [verdict.output_sha256, verdict.oracle_sha256] =
            kernel.hashes.map(|it| Some(it.to_string()));
        let worst = tally.standings.map(|_| kernel.witnesses.worst_inputs(patterns));
        let step = patterns.at(1) - patterns.at(0);
        verdict.sweep = Some(Box::new(Sweep::new(patterns.at(0), step, worst)));
        verdict
    }
}

impl Standing {
    fn append(&mut self, Piece { tally, hashes, control, witnesses }: Piece) {
        let so_far = match &mut self.tally {
            Some(so_far) => {
                so_far.append(&tally);
                so_far
            }
            none => none.insert(tally),
        };
        self.witnesses.extend(witnesses, &so_far.difference);
        self.hashes =
            [0, 1].map(|side| Hash::of_parts([&self.hashes[side].0[..], &hashes[side].0]));
        self.control = control;
    }
}

/// A unary call on another input, in that input's dtype.
fn on(template: &Call, x: Tensor) -> Call {
    template.on_input(x).expect("a unary op takes any floats that kernels store")
}
