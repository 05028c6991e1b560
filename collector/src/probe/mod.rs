//! Recovers the order of a kernel's sum from outside, and confirms it by replay.

mod recover;
mod replay;
mod target;
mod tree;

use std::fmt;

use congruence_numerics::Op;
use congruence_runners::WorkerCommand;
use congruence_schema::{Backend, Device, UnknownName, grouped};
use serde::Serialize;

use self::recover::{Stop, recover};
use self::replay::Arithmetic;
use self::target::{SUMS, Target, blank_call, terms_of};
use self::tree::Tree;
use crate::Config;
use crate::config::lookup::KernelLookup;
use crate::devices::DeviceRunner;

/// Each run sends every term, and there are some n log n runs.
const MAX_TERMS: usize = 16_384;

/// The most elements in the inputs of one run.
const MAX_ELEMENTS: usize = 1 << 20;

/// How many random inputs each replay has.
const TRIALS: u64 = 200;

/// What to probe.
#[derive(Debug, Clone, Default)]
pub struct Probe {
    /// A kernel of the config, a built-in one, `torch`, `torch:DEVICE` or `numpy`.
    pub kernel: String,
    /// Which of its ops, if not the first that is a sum.
    pub op: Option<Op>,
    /// As a cell spells it. An order may depend on it.
    pub shape: Option<Vec<usize>>,
    /// The seed of the replay's inputs.
    pub seed: u64,
}

/// A probe that could not be made.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// No kernel has that name.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// The kernel, op and shape do not make a sum that can be probed.
    #[error("{0} cannot be probed: {1}")]
    Unfit(String, String),
    /// The kernel did not run.
    #[error("{0} did not run. {1}")]
    Failed(String, String),
}

/// What a probe found, for the first element of the output. It displays as a report.
#[derive(Debug, Clone, Serialize)]
pub struct Probed {
    /// Whether adding in the tree's order gives the kernel's bits on every random input, and
    /// another order does not.
    pub confirmed: bool,
    /// The finding, in a sentence or two.
    pub sentence: String,
    /// The additions. `(0+1+2)` adds in turn from the left, and `[0+1+2]` in one step.
    pub tree: Option<String>,
    kernel: String,
    op: Op,
    shape: String,
    backend: Backend,
    #[serde(flatten)]
    device: Device,
    terms: usize,
    /// The most roundings that one term goes through.
    depth: Option<usize>,
    drawing: Vec<String>,
    /// None if products are rounded in no way that is known.
    arithmetic: Option<Arithmetic>,
    trials: u64,
    matched: u64,
    /// How many of the trials the plainest other order matches.
    rival_matched: u64,
    runs: u64,
}

impl Probe {
    /// Runs the kernel some thousands of times. It writes nothing.
    pub fn run(&self, config: &Config, command: &WorkerCommand) -> Result<Probed, ProbeError> {
        let lookup = KernelLookup::new(config);
        let unknown = || UnknownName::new("kernel", &self.kernel, lookup.names());
        let (name, implementations) = lookup.kernel(&self.kernel, None).ok_or_else(unknown)?;
        let unfit = |why: String| ProbeError::Unfit(name.clone(), why);
        let failed = |why: String| ProbeError::Failed(name.clone(), why);

        let mut ops = SUMS.iter().map(|it| it.0).filter(|&op| self.op.is_none_or(|it| it == op));
        let found =
            ops.find_map(|op| Some((op, implementations.iter().find(|it| it.op == op.as_str())?)));
        let (op, implementation) = found.ok_or_else(|| {
            let all = SUMS.map(|(op, _)| op.as_str()).join(", ");
            unfit(format!("the op must be one that it computes, among {all}"))
        })?;
        let blank = blank_call(implementation, op, self.shape.as_deref()).map_err(unfit)?;
        let (terms, elements) = (terms_of(&blank), blank.inputs().map(|it| it.1.len()).sum());
        if !(3..=MAX_TERMS).contains(&terms) || !(..=MAX_ELEMENTS).contains(&elements) {
            let [terms, elements] = [MAX_TERMS, MAX_ELEMENTS].map(|most| grouped(most as u64));
            return Err(unfit(format!(
                "a sum must have from 3 to {terms} terms, and its inputs at most {elements} \
                 elements\nhelp: give another --shape than {}",
                blank.shape_text()
            )));
        }
        let runner = DeviceRunner::first_for(implementation, None, command);
        let runner = runner.map_err(|why| failed(why.to_string()))?;

        let mut probed = Probed {
            confirmed: false,
            sentence: String::new(),
            tree: None,
            kernel: name.clone(),
            op,
            shape: blank.shape_text(),
            backend: implementation.backend,
            device: runner.device.clone(),
            terms,
            depth: None,
            drawing: Vec::new(),
            arithmetic: None,
            trials: 0,
            matched: 0,
            rival_matched: 0,
            runs: 0,
        };
        let mut target = Target { runner, kernel: implementation.load(), blank, runs: 0 };
        let ones = vec![1.0; terms];
        match recover(terms, |terms| target.sum(terms, &ones)) {
            Ok(tree) => probed.replay(&tree, &mut target, self.seed).map_err(failed)?,
            Err(Stop::Failed(why)) => return Err(failed(why)),
            Err(Stop::NoTree(why)) => {
                probed.sentence = format!(
                    "No fixed tree of plain additions gives its results: {why}. It may compensate, \
                     sort its terms, drop some, or change from run to run."
                );
            }
        }
        Ok(Probed { runs: target.runs, ..probed })
    }
}

/// Inputs, and the kernel's result for them.
type GuardedRuns = (Vec<f32>, Vec<f32>, f32);

fn matches(tree: &Tree, arithmetic: Arithmetic, trials: &[GuardedRuns]) -> u64 {
    // A sum that starts from zero loses the sign of one, in any order.
    trials.iter().filter(|(a, b, sum)| arithmetic.sum(tree, a, b) == *sum).count() as u64
}

impl Probed {
    /// First the order, on exact products, and then how inexact ones are rounded.
    fn replay(&mut self, tree: &Tree, target: &mut Target, seed: u64) -> Result<(), String> {
        let (count, has_products) = (self.terms, target.has_products());
        let mut trials = |draw: &dyn Fn(u64) -> (Vec<f32>, Vec<f32>)| {
            let seeds = (0..TRIALS).map(|at| seed.wrapping_mul(TRIALS).wrapping_add(at));
            let tried = seeds.map(draw).map(|(a, b)| target.sum(&a, &b).map(|sum| (a, b, sum)));
            tried.collect::<Result<Vec<GuardedRuns>, String>>()
        };
        let plain = trials(&|seed| match seed % 2 {
            0 => (replay::normal("a", count, seed), vec![1.0; count]),
            _ => (replay::cancelling(count, seed), vec![1.0; count]),
        })?;
        let scored = [Arithmetic::F64, Arithmetic::F32].map(|it| (matches(tree, it, &plain), it));
        let (matched, adder) = scored.into_iter().max_by_key(|it| it.0).expect("there are two");
        let forward = Tree::in_turn(0..count);
        let rival = if *tree == forward { Tree::in_turn((0..count).rev()) } else { forward };

        (self.tree, self.depth, self.drawing) =
            (Some(tree.to_string()), Some(tree.depth()), tree.drawing());
        (self.trials, self.matched) = (TRIALS, matched);
        self.rival_matched = matches(&rival, adder, &plain);
        self.confirmed = matched == TRIALS && self.rival_matched < TRIALS;
        let width = if adder.is_wide() { "f64" } else { "f32" };
        self.sentence = format!(
            "Adding in this order in {width} gives its result for {matched} of {TRIALS} random inputs, \
             and another order for {}.",
            self.rival_matched
        );
        self.arithmetic = self.confirmed.then_some(adder);
        if self.confirmed && has_products {
            let products = trials(&|seed| {
                (replay::normal("a", count, seed), replay::normal("b", count, seed))
            })?;
            let mut ways = Arithmetic::ALL.into_iter().filter(|it| it.is_wide() == adder.is_wide());
            self.arithmetic = ways.find(|&it| matches(tree, it, &products) == TRIALS);
            self.sentence += match self.arithmetic {
                Some(Arithmetic::F32Fused) => " Each product is fused with its addition.",
                Some(Arithmetic::F64) => " Each product is exact.",
                Some(_) => " Each product is rounded to f32.",
                None => " That is on exact products; how it rounds others was not reproduced.",
            };
        }
        Ok(())
    }
}

impl fmt::Display for Probed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match (self.confirmed, &self.tree) {
            (true, _) => "CONFIRMED",
            (_, Some(_)) => "UNCONFIRMED",
            (_, None) => "NO TREE",
        };
        let Self { kernel, op, shape, sentence, device, .. } = self;
        writeln!(f, "{verdict}  {kernel}, {op} {shape}: {sentence}")?;
        self.drawing.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if let Some(depth) = self.depth {
            writeln!(f, "{:<8}{depth} additions, at most, between a term and the result", "depth")?;
        }
        let runs = grouped(self.runs);
        write!(f, "{:<8}{runs} on {} ({})", "runs", device.model, device.driver)
    }
}
