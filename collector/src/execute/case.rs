//! A group's cases on its devices, from their inputs to their cells.

use std::sync::{Arc, mpsc};
use std::thread::{self, ScopedJoinHandle};

use congruence_numerics::{Op, REFERENCE_VERSION, Tensor};
use congruence_schema::{Backend, Hash, RuntimeCell, Verdict};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::guards::{Baseline, GuardedRuns};
use super::oracle::OracleRunner;
use super::timing;
use crate::devices::{DeviceRunner, Place};
use crate::kernels::{Given, Implementation, LoadedKernel, Oracle, Pass, Sample};

/// How many cases the devices may be ahead of the judge. Each holds its inputs and outputs.
const AHEAD: usize = 10;

/// How many cases an oracle computes in its turn on a device that admits one process. Each change of turn
/// starts a worker, and each case holds an output meanwhile.
const TURN: usize = 128;

/// A group's kernels, and the workers that run them.
pub(crate) struct GroupRun<'a> {
    pub runners: Vec<DeviceRunner>,
    /// Unless the oracle is the reference.
    pub oracle_runner: Option<OracleRunner<'a>>,
    pub kernels: &'a [LoadedKernel<'a>],
    pub oracle: &'a Oracle,
}

/// The oracle's output, unless it is the reference, which the judge computes.
type Stock = Result<Option<Tensor>, Box<Verdict>>;

/// A case that every device has run, and that is yet to be judged.
struct CaseRuns<'a> {
    sample: &'a Sample,
    given: Arc<Given>,
    stock: Stock,
    runs: Vec<(Place, &'a LoadedKernel<'a>, Result<GuardedRuns, String>)>,
}

impl<'a> GroupRun<'a> {
    /// A driver compiles on one thread, and a GPU leaves the host idle, so judging goes on beside.
    /// So does drawing the next case. With a twin, the two take the cases in turn, or whole ops where those
    /// are compiled. The cells come in the samples' order either way.
    pub(crate) fn overlapped(
        &mut self,
        samples: &'a [Sample],
        emit: impl FnMut(RuntimeCell) -> Option<()>,
    ) -> Option<()> {
        if self.must_take_turns() {
            return self.in_turns(samples, emit);
        }
        let (oracle, mut twin) = (self.oracle, self.twin());
        let compiles = self.runners.iter().any(DeviceRunner::is_emulated);
        let lanes = Vec::from_iter([self].into_iter().chain(&mut twin));
        let count = lanes.len();
        let in_turn = move || samples.chunk_by(move |a, b| compiles && a.op() == b.op());
        thread::scope(|scope| {
            let mut ran = Vec::new();
            for (place, lane) in lanes.into_iter().enumerate() {
                let ((drawing, drawn), (sender, cases)) =
                    (mpsc::sync_channel(0), mpsc::sync_channel(AHEAD));
                let (mut own, is_run) =
                    (in_turn().skip(place).step_by(count).flatten(), lane.takes());
                let draw = move |sample| is_run(sample).then(|| (sample, sample.given()));
                scope.spawn(move || own.try_for_each(|sample| drawing.send(draw(sample)).ok()));
                let mut run = move |(sample, given)| lane.run(sample, given);
                scope.spawn(move || {
                    drawn.iter().try_for_each(|it| sender.send(it.map(&mut run)).ok())
                });
                ran.push(cases);
            }
            // Much of a judge's work is on one thread, so the next case's begins before it ends.
            let (judging, judges) = mpsc::sync_channel(0);
            scope.spawn(move || {
                let turns = in_turn().zip(ran.iter().cycle());
                let cases = turns.flat_map(|(samples, cases)| cases.iter().take(samples.len()));
                let judge = |case: CaseRuns<'a>| scope.spawn(move || case.cells(oracle));
                cases.flatten().try_for_each(|case| judging.send(judge(case)).ok())
            });
            judges.into_iter().flat_map(joined).try_for_each(emit)
        })
    }

    /// Whether the oracle and a kernel both need a device that admits one process.
    pub(crate) fn must_take_turns(&self) -> bool {
        let oracle = self.oracle_runner.iter().flat_map(|it| &it.runner);
        oracle.into_iter().any(DeviceRunner::is_exclusive)
            && self.runners.iter().any(DeviceRunner::is_exclusive)
    }

    /// The oracle computes some cases and leaves the device, and then the kernels do.
    pub(crate) fn in_turns(
        &mut self,
        samples: &'a [Sample],
        mut emit: impl FnMut(RuntimeCell) -> Option<()>,
    ) -> Option<()> {
        for turn in samples.chunks(TURN) {
            self.runners.iter_mut().for_each(DeviceRunner::rest);
            let answers = Vec::from_iter(turn.iter().map(|sample| self.ask(&sample.given())));
            self.oracle_runner.iter_mut().for_each(OracleRunner::leave_device);
            for (sample, stock) in turn.iter().zip(answers) {
                self.run_against(sample, sample.given(), stock)
                    .cells(self.oracle)
                    .into_iter()
                    .try_for_each(&mut emit)?;
            }
        }
        Some(())
    }

    /// A software driver spends half of a run compiling the built-in kernels, and much of a CPU
    /// worker's time is on one thread. Two workers can share both. Users' kernels may keep state, and a GPU may admit one process only.
    fn twin(&self) -> Option<Self> {
        let gains = self.oracle_runner.is_none()
            && self.kernels.iter().all(|it| it.implementation.own().is_none())
            && self.runners.iter().all(|it| it.is_emulated() || it.backend == Backend::Cpu);
        let runners = || self.runners.iter().map(DeviceRunner::twin).collect();
        gains.then(|| Self { runners: runners(), oracle_runner: None, ..*self })
    }

    /// The cells of a case, with their timings. Nothing else runs meanwhile.
    pub(crate) fn timed(&mut self, sample: &'a Sample) -> Vec<RuntimeCell> {
        if !self.takes()(sample) {
            return Vec::new();
        }
        let case = self.run(sample, sample.given());
        let (given, mut cells) = (case.given.clone(), case.cells(self.oracle));
        // The cells come runner by runner, and on each in the kernels' order.
        let mut untimed = cells.iter_mut();
        for runner in &mut self.runners {
            let backend = runner.backend;
            let fitting = self.kernels.iter().filter(|kernel| kernel.fits(backend, sample));
            for (kernel, cell) in fitting.zip(&mut untimed) {
                timing::time(cell, runner, kernel, self.oracle_runner.as_mut(), &given.call);
            }
        }
        cells
    }

    /// Whether any runner has a kernel for a case.
    fn takes(&self) -> impl Fn(&Sample) -> bool + use<'a> {
        let (kernels, backends) =
            (self.kernels, Vec::from_iter(self.runners.iter().map(|it| it.backend)));
        move |sample| kernels.iter().any(|it| backends.iter().any(|&on| it.fits(on, sample)))
    }

    /// Runs a case on all the runners at once.
    fn run(&mut self, sample: &'a Sample, given: Arc<Given>) -> CaseRuns<'a> {
        let stock = self.ask(&given);
        self.run_against(sample, given, stock)
    }

    fn ask(&mut self, given: &Given) -> Stock {
        self.oracle_runner.as_mut().map(|it| it.ask(&given.call.contiguous())).transpose()
    }

    fn run_against(&mut self, sample: &'a Sample, given: Arc<Given>, stock: Stock) -> CaseRuns<'a> {
        let kernels = self.kernels;
        let kernels_on = |backend| kernels.iter().filter(move |it| it.fits(backend, sample));
        let run = |runner: &mut DeviceRunner| -> Vec<_> {
            let each = kernels_on(runner.backend).map(|kernel| {
                let guarded = match stock {
                    Ok(_) => GuardedRuns::run(runner, kernel, &given),
                    Err(_) => Err(String::new()),
                };
                (runner.place(), kernel, guarded)
            });
            each.collect()
        };
        let runs = side_by_side(&mut self.runners, run).into_iter().flatten().collect();
        CaseRuns { sample, given, stock, runs }
    }
}

impl CaseRuns<'_> {
    fn cells(self, oracle: &Oracle) -> Vec<RuntimeCell> {
        let standard = self.stock.map(|stock| Baseline::new(&self.given, stock));
        let suite = self.sample.drawing().map(|(suite, _)| suite);
        let cell = |(place, kernel, guarded): (_, &LoadedKernel, Result<GuardedRuns, String>)| {
            let verdict = match (&standard, guarded) {
                (Err(verdict), _) => (**verdict).clone(),
                (_, Err(reason)) => Verdict::error(reason),
                (Ok(standard), Ok(guarded)) => {
                    guarded.verdict(kernel.implementation, &self.given, standard, suite)
                }
            };
            let mut cell = on_device(kernel, place, oracle, verdict);
            self.sample.describe(&self.given, &mut cell);
            cell
        };
        self.runs.into_par_iter().map(cell).collect()
    }
}

/// A cell that is yet to be told its case.
pub(crate) fn on_device(
    kernel: &LoadedKernel,
    Place { device, modules_sha256 }: Place,
    oracle: &Oracle,
    mut verdict: Verdict,
) -> RuntimeCell {
    verdict.source_sha256 = kernel.source_sha256.map(|hash| hash.to_string());
    kernel.provenance.iter().for_each(|it| it.record(modules_sha256.as_deref(), &mut verdict));
    let mut cell = caseless(kernel.implementation, oracle, verdict);
    let passes = kernel.implementation.own().map_or(&[][..], |it| it.body.passes());
    let is_library = matches!(passes.first(), Some(Pass::Library(_)));
    cell.driver = Some(if is_library { "a shared library".to_owned() } else { device.driver });
    (cell.device, cell.software_device) = (Some(device.model), device.software);
    cell.oracle_version = oracle.version.clone().or(cell.oracle_version);
    cell
}

/// Works on the last item here, and on each other on a thread of its own. The work waits on sockets and on
/// rayon's pool, so it must not run in that pool.
pub(crate) fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut items = Vec::from_iter(items);
    let last = items.pop();
    thread::scope(|scope| {
        let running: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let last = last.map(&work);
        running.into_iter().map(joined).chain(last).collect()
    })
}

fn joined<R>(thread: ScopedJoinHandle<R>) -> R {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub(crate) fn caseless(
    kernel: &Implementation,
    oracle: &Oracle,
    mut verdict: Verdict,
) -> RuntimeCell {
    if let Some(own) = kernel.own() {
        verdict.owner = own.owner.clone();
        // Only this tells its skip from that of a built-in kernel of the same name.
        verdict.declared_tolerance =
            Some(own.tolerance.map_or("default".into(), |it| it.to_string()));
    }
    RuntimeCell {
        op: Some(kernel.op.to_string()),
        kernel: kernel.name.clone(),
        variant: kernel.variant,
        backend: kernel.backend,
        oracle: oracle.label.clone(),
        oracle_version: oracle.is_reference().then(|| reference_version(kernel.op)),
        verdict,
        ..RuntimeCell::default()
    }
}

/// A user's reference also changes with the formula.
fn reference_version(op: Op) -> String {
    if op.declarations().is_empty() {
        return REFERENCE_VERSION.to_owned();
    }
    let each = op.declarations().iter();
    let defining =
        each.map(|it| json!([it.inputs, it.outputs, it.attributes, it.sizes, it.formula]));
    format!("{REFERENCE_VERSION}, formula {}", Hash::of(Value::from_iter(defining).to_string()))
}
