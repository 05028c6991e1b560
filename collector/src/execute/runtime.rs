//! The runtime axis: each kernel on each of its cases, judged against its oracle and truth.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use congruence_runners::{Kernel, StartError, WorkerCommand};
use congruence_schema::{Backend, BackendReport, RuntimeCell, Verdict};

use super::case::caseless;
use super::group::GroupRun;
use super::oracle::OracleRunner;
use crate::Plan;
use crate::devices::Adapters;
use crate::devices::DeviceRunner;
use crate::kernels::{Implementation, LoadedKernel};
use crate::plan::KernelGroup;

/// A plan, with the devices that it will run on.
pub(crate) struct Execution<'a> {
    plan: &'a Plan,
    command: &'a WorkerCommand,
    assignments: Vec<Assignment<'a>>,
    /// Each lasts from group to group, since PyTorch takes seconds to start.
    oracles: BTreeMap<String, DeviceRunner>,
}

/// A group, and where it runs.
struct Assignment<'a> {
    group: &'a KernelGroup,
    /// The devices whose workers have started.
    runners: Vec<DeviceRunner>,
    /// Those that start when its turn comes, and the backends that have none.
    listings: Vec<Adapters>,
}

impl<'a> Execution<'a> {
    pub(crate) fn start(
        plan: &'a Plan,
        oracles: BTreeMap<String, DeviceRunner>,
        command: &'a WorkerCommand,
    ) -> Self {
        let mut defaults = BTreeMap::new();
        let mut listing = |backend| match &plan.devices {
            Some(picked) => picked.iter().find(|listing| listing.backend == backend).cloned(),
            None => {
                let listed = || Adapters::of(command, backend).with_defaults_only();
                Some(defaults.entry(backend).or_insert_with(listed).clone())
            }
        };
        let assignment = |(place, group): (usize, &'a KernelGroup)| {
            let (mut assignment, first) = (
                Assignment { group, runners: Vec::new(), listings: Vec::new() },
                &group.implementations[0],
            );
            let backends: BTreeSet<Backend> =
                group.implementations.iter().map(|it| it.backend).collect();
            if first.invocation().is_none() || plan.devices.is_some() {
                assignment.listings = backends.into_iter().filter_map(&mut listing).collect();
                assignment
                    .listings
                    .retain(|listing| !listing.adapters.as_ref().is_ok_and(Vec::is_empty));
            }
            match first.invocation() {
                // `--device` has left its backend out.
                Some(_) if plan.devices.is_some() && assignment.listings.is_empty() => {}
                // Only its own worker knows its device, or whether it has one.
                Some(invocation) => {
                    let (backend, started) =
                        (first.backend, DeviceRunner::invoked(invocation, first.backend));
                    let absent = started.as_ref().err().cloned();
                    assignment.listings =
                        Vec::from_iter(absent.map(|why| Adapters { backend, adapters: Err(why) }));
                    assignment.runners = Vec::from_iter(started.ok());
                    assignment
                        .runners
                        .iter_mut()
                        .filter(|_| place > 0)
                        .for_each(DeviceRunner::rest);
                }
                None if first.own().is_none() => assignment.start(command),
                None => {}
            }
            assignment
        };
        let assignments = plan.groups.iter().enumerate().map(assignment).collect();
        Self { plan, command, assignments, oracles }
    }

    pub(crate) fn reports(&self) -> Vec<BackendReport> {
        let mut reports = Vec::new();
        // The built-in kernels come last, and their workers have started.
        for Assignment { group, runners, listings } in self.assignments.iter().rev() {
            let waiting = listings.iter().flat_map(|listing| {
                let devices = listing.adapters.iter().flatten().map(|(_, it)| it.device.clone());
                devices.map(|device| BackendReport::new(listing.backend, Ok(device)))
            });
            // A command that will not start says nothing of its backend.
            let absent =
                listings.iter().filter(|_| group.implementations[0].invocation().is_none());
            let absent = absent.filter_map(Adapters::absence);
            for report in runners.iter().map(DeviceRunner::report).chain(waiting).chain(absent) {
                if !reports.contains(&report) {
                    reports.push(report);
                }
            }
        }
        reports.sort_by_key(|report| report.backend);
        reports
    }

    /// How many cells [`Execution::measure`] will give.
    pub(crate) fn cell_count(&self) -> usize {
        let count = |assignment: &Assignment| {
            let waiting = assignment
                .listings
                .iter()
                .flat_map(|it| it.adapters.iter().flatten().map(|_| it.backend));
            let backends: Vec<_> =
                assignment.runners.iter().map(|it| it.backend).chain(waiting).collect();
            let runs = assignment.group.samples.iter().flatten().map(|sample| {
                let implementations =
                    assignment.group.implementations.iter().filter(|it| it.op == sample.op());
                implementations
                    .map(|it| backends.iter().filter(|&&on| on == it.backend).count())
                    .sum::<usize>()
            });
            assignment.absences().len() + runs.sum::<usize>()
        };
        self.assignments.iter().map(count).sum()
    }

    /// Hands over each cell as it is made, until `emit` has had enough.
    pub(crate) fn measure(
        mut self,
        mut emit: impl FnMut(RuntimeCell) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.assignments.iter().flat_map(Assignment::absences).try_for_each(&mut emit)?;
        for mut assignment in self.assignments {
            let KernelGroup { implementations, samples, oracle } = assignment.group;
            assignment.start(self.command);
            let (Ok(samples), false) = (samples, assignment.runners.is_empty()) else { continue };
            let kernels: Vec<LoadedKernel> =
                implementations.iter().map(Implementation::load).collect();
            let mut oracle_runner = oracle.implementations().first().map(|first| {
                let start =
                    || DeviceRunner::first_for(first, self.plan.devices.as_deref(), self.command);
                OracleRunner::new(
                    oracle,
                    self.oracles.remove(oracle.label()).map_or_else(start, Ok),
                )
            });
            let version = oracle_runner.as_ref().and_then(OracleRunner::version);
            let (runners, oracle_mut) = (&mut assignment.runners[..], oracle_runner.as_mut());
            let mut group_run =
                GroupRun { runners, oracle_runner: oracle_mut, kernels: &kernels, oracle, version };
            if self.plan.timing || self.plan.sweeping.is_some() {
                samples
                    .iter()
                    .flat_map(|sample| group_run.cells_alone(sample))
                    .try_for_each(&mut emit)?;
            } else {
                group_run.overlapped(samples, &mut emit)?;
            }
            let runner = oracle_runner.and_then(OracleRunner::into_runner);
            self.oracles.extend(runner.map(|runner| (oracle.label().to_owned(), runner)));
        }
        ControlFlow::Continue(())
    }
}

impl Assignment<'_> {
    fn start(&mut self, command: &WorkerCommand) {
        let present = self.listings.extract_if(.., |listing| listing.adapters.is_ok());
        self.runners.extend(present.flat_map(|listing| listing.start(command)));
    }

    /// One cell per op for each kernel that has no device or no cases. It stands for both variants,
    /// if both were selected.
    fn absences(&self) -> Vec<RuntimeCell> {
        let KernelGroup { implementations, samples, oracle } = self.group;
        let mut cells = BTreeMap::new();
        for implementation in implementations {
            let listing =
                self.listings.iter().find(|listing| listing.backend == implementation.backend);
            let verdict = match (samples, listing.map(|listing| &listing.adapters)) {
                (_, Some(Err(StartError::Unavailable(why)))) => Verdict::skipped(why.to_string()),
                (_, Some(Err(StartError::Fault(fault)))) => Verdict::error(fault.to_string()),
                (Err(why), _) => Verdict::error(why),
                _ => continue,
            };
            let mut cell = caseless(implementation, oracle, verdict);
            let twin = |it: &Implementation| {
                (it.backend, &it.op) == (implementation.backend, &implementation.op)
                    && it.variant.zip(implementation.variant).is_some_and(|(a, b)| a != b)
            };
            let op = implementation.op;
            if implementations.iter().any(twin) {
                (cell.kernel, cell.variant) =
                    (Kernel::built_in_name(op, implementation.backend, None), None);
            }
            cells.insert((implementation.backend, op, cell.kernel.clone()), cell);
        }
        cells.into_values().collect()
    }
}
