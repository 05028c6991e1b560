//! One kernel on one case and device, under every guard.

use std::ops::Range;

use congruence_numerics::{Call, Check, Expected, Library, Tensor, Tolerance};
use congruence_runners::Observed;
use congruence_schema::{
    CauseName, Confidence, Guard, Hash, Outcome, Status, Suite, Verdict, grouped,
};

use crate::devices::DeviceRunner;
use crate::kernels::{Given, Implementation, LoadedKernel, UserKernel};

const BOUND: Tolerance = Tolerance::Bound(Library::Standard);

/// What the outputs of one case are judged against.
pub(crate) enum Baseline<'a> {
    Reference(Expected<'a>),
    Kernel(Expected<'a>),
    /// An op with no formula has no truth. The hash is that of its inputs.
    Bare(Tensor, Hash),
}

impl<'a> Baseline<'a> {
    /// `stock` is the oracle's output, unless the oracle is the reference.
    pub(crate) fn new(given: &'a Given, stock: Option<Tensor>) -> Self {
        let call = &given.call;
        match (stock, call.op().formula()) {
            (None, _) => Self::Reference(Expected::of_reference(call)),
            (Some(stock), Some(_)) => Self::Kernel(Expected::of_oracle(call, stock)),
            (Some(stock), None) => Self::Bare(stock, call.input_sha256()),
        }
    }

    fn judge(&self, runs: [&Tensor; 2], promise: Option<Tolerance>) -> Verdict {
        match self {
            Self::Reference(expected) | Self::Kernel(expected) => {
                expected.diagnose_runs(runs, promise.unwrap_or(BOUND))
            }
            Self::Bare(stock, inputs) => {
                let check = Check::new(stock, runs[0]).rerun(runs[1]);
                let checked = promise.map_or(check, |promise| check.within(promise)).run();
                let mut verdict =
                    checked.map_or_else(|it| Verdict::error(it.to_string()), |it| it.cell.verdict);
                verdict.input_sha256 = Some(inputs.to_string());
                verdict
            }
        }
    }
}

/// A kernel's two runs on a case, and its run on one row.
pub(crate) struct GuardedRuns {
    first: Observed,
    second: Observed,
    row: Option<Observed>,
    /// Whether that row is a shape that the kernel never claimed to take.
    row_unlisted: bool,
}

impl GuardedRuns {
    /// The error is the `reason` of the cell.
    pub(crate) fn run(
        runner: &mut DeviceRunner,
        kernel: &LoadedKernel,
        given: &Given,
    ) -> Result<Self, String> {
        let mut run =
            |call, which: &str| runner.run(kernel, call).map_err(|why| format!("{which}{why}"));
        let first = run(&given.call, "")?;
        let second = run(&given.call, "The second run failed. ")?;
        let row_unlisted =
            kernel.implementation.own().is_some_and(|own| !own.any_shape && !own.invariant);
        // A later row of rope has another offset, which not every kernel takes.
        let alone = given.alone.as_deref();
        let alone = alone.filter(|(call, _)| kernel.implementation.refusal(call).is_none());
        let row = alone.map(|(call, _)| run(call, "One row failed by itself. ")).transpose();
        let row = if row_unlisted { row.unwrap_or_default() } else { row? };
        Ok(Self { first, second, row, row_unlisted })
    }

    pub(crate) fn verdict(
        mut self,
        kernel: &Implementation,
        given: &Given,
        standard: &Baseline,
        suite: Option<Suite>,
    ) -> Verdict {
        let against_reference = matches!(standard, Baseline::Reference(_));
        let (mut promise, invariant) = (kernel.promise(against_reference), kernel.is_invariant());
        let is_unasked = matches!(suite, Some(Suite::Special | Suite::Cancelling))
            && kernel.own().is_some_and(UserKernel::has_default_suites);
        if is_unasked {
            promise = promise.map(|promise| self.eased(promise, standard));
        }
        let alone = given.alone.as_deref();
        let row = alone.and_then(|alone| self.judge_row(alone, promise, against_reference));
        if self.row_unlisted && self.row_went_wrong(row.as_ref()) {
            self.row = None;
        }
        let Self { first, second, .. } = &self;
        let mut verdict = standard.judge([&first.output, &second.output], promise);
        if verdict.status == Status::Error {
            return verdict;
        }
        given.call.judge_together(&first.outputs, &mut verdict);
        for guard in [Guard::Canaries, Guard::InputHashes] {
            self.watched(guard).into_iter().for_each(|seen| verdict.guard(guard, seen, invariant));
        }
        let varied = differing(&first.output, 0, &second.output)
            .map(|count| format!("A second run on the same inputs changed {count}."));
        let steady = varied.is_none();
        verdict.guard(Guard::SecondRun, varied, invariant);

        // What changes from run to run says nothing about the batch.
        if steady && self.row.is_some() {
            let wrong = row.as_ref().is_some_and(|row| row.wrong);
            let seen = row.map(|Row { changed, alone, .. }| {
                if verdict.causes.is_empty() || (wrong && verdict.agrees()) {
                    verdict.causes = alone.causes;
                }
                let and = if wrong { ", and that row fails its tolerance" } else { "" };
                format!("Running the last row by itself changed {changed}{and}.")
            });
            verdict.guard(Guard::RowAlone, seen, invariant || wrong);
        }
        // A built-in kernel is written in the reference's order, so another order is the last guess.
        if kernel.variant.is_some() {
            verdict.causes.sort_by_key(|found| {
                found.cause == CauseName::ReductionOrder.as_str()
                    && found.confidence == Confidence::Likely
            });
        }
        verdict.compilation.clone_from(&first.compilation);
        verdict
    }

    /// What a kernel is held to on values that it did not ask for. Hardware picks the bits of a NaN and the
    /// sign of a zero maximum, and on such values the oracle may be the side that is far off.
    fn eased(&self, promise: Tolerance, standard: &Baseline) -> Tolerance {
        if matches!(promise, Tolerance::Bound(_)) {
            return promise;
        }
        let found = standard.judge([&self.first.output, &self.second.output], Some(promise));
        let errors = found.mean_abs_err_ours.zip(found.mean_abs_err_stock);
        let is_nearer = errors.is_some_and(|(ours, stock)| ours < stock);
        match promise {
            Tolerance::Exact if found.differs_only_at_zeros_or_nans() => Tolerance::Ulp(0),
            Tolerance::Exact => promise,
            _ if found.status == Status::Fail && is_nearer => BOUND,
            _ => promise,
        }
    }

    /// The row by itself, if it has other bits than in its batch.
    fn judge_row(
        &self,
        (call, within): &(Call, Range<usize>),
        promise: Option<Tolerance>,
        against_reference: bool,
    ) -> Option<Row> {
        let output = &self.row.as_ref()?.output;
        let changed = differing(&self.first.output, within.start, output)?;
        let expected = Expected::of_reference(call);
        let alone = expected.diagnose(output, promise.unwrap_or(BOUND));
        let fails = |verdict: &Verdict| verdict.outcome() == Outcome::Failed;
        // What it promises of another oracle, it need not keep against the reference.
        let wrong =
            fails(&alone) && (against_reference || fails(&expected.diagnose(output, BOUND)));
        Some(Row { changed, alone, wrong })
    }

    fn row_went_wrong(&self, judged: Option<&Row>) -> bool {
        let tripped = |run: &Observed| {
            run.breaches.iter().flatten().count() + run.changed_inputs.iter().flatten().count() > 0
        };
        judged.is_some_and(|row| row.wrong) || self.row.as_ref().is_some_and(tripped)
    }

    /// The first thing that a memory guard saw, if it saw anything or else watched every run.
    fn watched(&self, guard: Guard) -> Option<Option<String>> {
        let runs = [&self.first, &self.second].into_iter().chain(&self.row);
        let seen: Vec<_> = runs.map(|run| run.seen_by(guard)).collect();
        let first = seen.iter().find_map(|seen| seen.clone()?);
        (first.is_some() || seen.iter().all(Option::is_some)).then_some(first)
    }
}

/// A row whose bits depend on its batch.
struct Row {
    /// How many of its elements changed.
    changed: String,
    alone: Verdict,
    wrong: bool,
}

/// How many of the elements of `part` differ from those of `whole` from `start` on, if any do.
fn differing(whole: &Tensor, start: usize, part: &Tensor) -> Option<String> {
    let (size, all) = (part.dtype().size(), whole.bytes());
    (!all[start * size..].starts_with(part.bytes())).then_some(())?;
    let count = (0..part.len()).filter(|&at| part.bits(at) != whole.bits(start + at)).count();
    (count > 0)
        .then(|| format!("{} of {} elements", grouped(count as u64), grouped(part.len() as u64)))
}
