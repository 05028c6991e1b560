//! One sweep on every device. The kernels run a few stretches ahead of the judge.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;

use congruence_numerics::{Stretch, Sweeping, Tensor};
use congruence_runners::Observed;
use congruence_schema::{Compilation, Guard, RuntimeCell, Status, Verdict};

use super::case::{GroupRun, on_device, side_by_side};
use crate::devices::DeviceRunner;
use crate::kernels::{LoadedKernel, Sample, Swept};

/// The most stretches that are judged at once. Four times as many may be waiting.
const MOST_JUDGED: usize = 16;

/// One kernel on one device.
struct Lane<'a> {
    kernel: &'a LoadedKernel<'a>,
    /// What ended its sweep, if anything has.
    stopped: Option<Verdict>,
    /// The memory guards that have watched every run, with the first thing that each saw.
    guards: Vec<(Guard, Option<String>)>,
    compilation: Option<Compilation>,
}

/// The cell of each kernel of the op, on each runner of its backend.
pub(crate) fn cells(group: &mut GroupRun, swept: &Swept) -> Vec<RuntimeCell> {
    let GroupRun { runners, oracle_runner, kernels, oracle } = group;
    let (call, patterns) = (&swept.template.call, swept.patterns);
    let sample = Sample::Swept(swept.clone());
    let lanes_of = |runner: &DeviceRunner| -> Vec<Lane> {
        let fitting = kernels.iter().filter(|it| it.fits(runner.backend, &sample));
        fitting.map(Lane::new).collect()
    };
    let mut lanes: Vec<Vec<Lane>> = runners.iter().map(lanes_of).collect();
    let promise = |lane: &Lane| lane.kernel.implementation.promise(oracle_runner.is_none());
    let promises: Vec<_> = lanes.iter().flatten().map(promise).collect();
    let (mut sweeping, mut left) =
        (Sweeping::new(patterns, Some(call), &promises), patterns.count());

    thread::scope(|scope| {
        let ahead = 2 * thread::available_parallelism().map_or(1, usize::from).min(MOST_JUDGED);
        let (sender, ran) = mpsc::sync_channel(ahead);
        let (runners, lanes) = (&mut *runners, &mut lanes);
        scope.spawn(move || {
            for stretch in Sweeping::stretches(patterns) {
                let going = lanes.iter().flatten().any(|lane| lane.stopped.is_none());
                if !going || swept.progress.abandoned.load(Ordering::Relaxed) {
                    return;
                }
                let stock = oracle_runner.as_mut().map(|oracle_runner| {
                    swept.output(&stretch, |from| {
                        oracle_runner.ask(&swept.template.on_patterns(patterns.from(from)))
                    })
                });
                let stock = match stock.transpose() {
                    Ok(stock) => stock,
                    Err(verdict) => {
                        for lane in lanes.iter_mut().flatten().filter(|it| it.stopped.is_none()) {
                            lane.stopped = Some(*verdict.clone());
                        }
                        return;
                    }
                };
                let run = |(runner, lanes): (&mut DeviceRunner, &mut Vec<Lane>)| {
                    Vec::from_iter(lanes.iter_mut().map(|lane| lane.run(runner, swept, &stretch)))
                };
                let each =
                    runners.iter_mut().zip(&mut *lanes).filter(|(_, lanes)| !lanes.is_empty());
                let outputs: Vec<_> = side_by_side(each, run).into_iter().flatten().collect();
                if sender.send((stretch.len(), Stretch { outputs, oracle: stock })).is_err() {
                    return;
                }
            }
        });
        // The workers need a core too, so the judge takes one until they are far enough ahead to wait.
        let mut waiting = VecDeque::new();
        loop {
            waiting.extend(ran.try_iter().take(ahead - waiting.len()));
            let Some(first) = waiting.pop_front().or_else(|| ran.recv().ok()) else { break };
            let more = if waiting.len() + 1 == ahead { ahead / 2 - 1 } else { 0 };
            let (counts, stretches): (Vec<usize>, _) =
                [first].into_iter().chain(waiting.drain(..more)).unzip();
            let count = counts.iter().sum();
            sweeping.take(stretches);
            swept.progress.advance(count);
            left -= count;
        }
    });
    swept.progress.advance(left);

    let each = runners.iter().zip(lanes);
    let placed = each.flat_map(|(runner, lanes)| lanes.into_iter().map(|it| (runner.place(), it)));
    let cell = |((place, lane), verdict): ((_, Lane), _)| {
        let mut cell = on_device(lane.kernel, place, oracle, lane.verdict(verdict));
        swept.describe(&mut cell);
        cell
    };
    placed.zip(sweeping.verdicts()).map(cell).collect()
}

impl Swept {
    /// A stretch's output, from as many runs as it takes. Each is given the position of its first input.
    fn output<E>(
        &self,
        stretch: &Range<usize>,
        run: impl FnMut(usize) -> Result<Tensor, E>,
    ) -> Result<Tensor, E> {
        let each = self.template.call.first_input().len();
        let mut parts = stretch.clone().step_by(each).map(run).collect::<Result<Vec<_>, E>>()?;
        if parts.len() > 1 {
            let bytes = Vec::from_iter(parts.iter().map(Tensor::bytes)).concat();
            let whole = Tensor::from_bytes(self.patterns.dtype(), &[parts.len() * each], &bytes);
            return Ok(whole.expect("each part has the template's size"));
        }
        Ok(parts.remove(0))
    }
}

impl<'a> Lane<'a> {
    fn new(kernel: &'a LoadedKernel<'a>) -> Self {
        let guards = vec![(Guard::Canaries, None), (Guard::InputHashes, None)];
        Self { kernel, stopped: None, guards, compilation: None }
    }

    fn run(
        &mut self,
        runner: &mut DeviceRunner,
        swept: &Swept,
        stretch: &Range<usize>,
    ) -> Option<Tensor> {
        self.stopped.is_none().then_some(())?;
        let output = swept.output(stretch, |from| {
            let run = runner.run_patterns(self.kernel, &swept.template, swept.patterns.from(from));
            let start = swept.patterns.at(from);
            let stopped =
                |why| format!("The sweep stopped at the inputs from {start:#x} on. {why}");
            run.map(|run| self.watch(run)).map_err(stopped)
        });
        output.map_err(|why: String| self.stopped = Some(Verdict::error(why))).ok()
    }

    fn watch(&mut self, run: Observed) -> Tensor {
        self.guards.retain_mut(|(guard, first)| {
            let seen = run.seen_by(*guard);
            if first.is_none() {
                *first = seen.clone().flatten();
            }
            first.is_some() || seen.is_some()
        });
        self.compilation = run.compilation;
        run.output
    }

    fn verdict(self, swept: Verdict) -> Verdict {
        let mut verdict = self.stopped.unwrap_or(swept);
        if !matches!(verdict.status, Status::Error | Status::Skipped) {
            self.guards.into_iter().for_each(|(guard, seen)| verdict.guard(guard, seen, false));
            verdict.compilation = self.compilation;
        }
        verdict
    }
}
