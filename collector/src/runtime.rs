//! The runtime axis: each kernel on each of its cases, judged against its oracle and truth.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use congruence_numerics::REFERENCE_VERSION;
use congruence_runners::{Kernel, StartError, WorkerCommand};
use congruence_schema::{Backend, BackendReport, RuntimeCell, Verdict};

use crate::Plan;
use crate::devices::Offer;
use crate::entrant::{Entrant, Ready};
use crate::heat::Heat;
use crate::oracle::Seat;
use crate::station::Station;
use crate::tried::caseless;
use crate::venue::Venue;

/// A plan, with the devices that it will run on.
pub(crate) struct Bench<'a> {
    plan: &'a Plan,
    command: &'a WorkerCommand,
    stages: Vec<Stage<'a>>,
    /// Each lasts from heat to heat, since PyTorch takes seconds to start.
    oracles: BTreeMap<String, Station>,
}

/// A heat, and where it runs.
struct Stage<'a> {
    heat: &'a Heat,
    /// The devices whose workers have started.
    stations: Vec<Station>,
    /// Those that start when its turn comes, and the backends that have none.
    offers: Vec<Offer>,
}

impl<'a> Bench<'a> {
    pub(crate) fn start(
        plan: &'a Plan,
        oracles: BTreeMap<String, Station>,
        command: &'a WorkerCommand,
    ) -> Self {
        let mut defaults = BTreeMap::new();
        let mut offer = |backend| match &plan.devices {
            Some(picked) => picked.iter().find(|offer| offer.backend == backend).cloned(),
            None => {
                let listed = || Offer::of(command, backend).with_defaults_only();
                Some(defaults.entry(backend).or_insert_with(listed).clone())
            }
        };
        let stage = |(place, heat): (usize, &'a Heat)| {
            let (mut stage, first) =
                (Stage { heat, stations: Vec::new(), offers: Vec::new() }, &heat.entrants[0]);
            let backends: BTreeSet<Backend> = heat.entrants.iter().map(|it| it.backend).collect();
            if first.invocation().is_none() || plan.devices.is_some() {
                stage.offers = backends.into_iter().filter_map(&mut offer).collect();
                stage.offers.retain(|offer| !offer.adapters.as_ref().is_ok_and(Vec::is_empty));
            }
            match first.invocation() {
                // `--device` has left its backend out.
                Some(_) if plan.devices.is_some() && stage.offers.is_empty() => {}
                // Only its own worker knows its device, or whether it has one.
                Some(invocation) => {
                    let (backend, started) =
                        (first.backend, Station::invoked(invocation, first.backend));
                    let absent = started.as_ref().err().cloned();
                    stage.offers =
                        Vec::from_iter(absent.map(|why| Offer { backend, adapters: Err(why) }));
                    stage.stations = Vec::from_iter(started.ok());
                    stage.stations.iter_mut().filter(|_| place > 0).for_each(Station::rest);
                }
                None if first.own().is_none() => stage.start(command),
                None => {}
            }
            stage
        };
        let stages = plan.heats.iter().enumerate().map(stage).collect();
        Self { plan, command, stages, oracles }
    }

    pub(crate) fn reports(&self) -> Vec<BackendReport> {
        let mut reports = Vec::new();
        // The built-in kernels come last, and their workers have started.
        for Stage { heat, stations, offers } in self.stages.iter().rev() {
            let waiting = offers.iter().flat_map(|offer| {
                let devices = offer.adapters.iter().flatten().map(|(_, it)| it.device.clone());
                devices.map(|device| BackendReport::new(offer.backend, Ok(device)))
            });
            // A command that will not start says nothing of its backend.
            let absent = offers.iter().filter(|_| heat.entrants[0].invocation().is_none());
            let absent = absent.filter_map(Offer::absence);
            for report in stations.iter().map(Station::report).chain(waiting).chain(absent) {
                if !reports.contains(&report) {
                    reports.push(report);
                }
            }
        }
        reports.sort_by_key(|report| report.backend);
        reports
    }

    /// How many cells [`Bench::measure`] will give.
    pub(crate) fn cell_count(&self) -> usize {
        let count = |stage: &Stage| {
            let waiting =
                stage.offers.iter().flat_map(|it| it.adapters.iter().flatten().map(|_| it.backend));
            let backends: Vec<_> =
                stage.stations.iter().map(|it| it.backend).chain(waiting).collect();
            let runs = stage.heat.samples.iter().flatten().map(|sample| {
                let entrants = stage.heat.entrants.iter().filter(|it| it.op == sample.op());
                entrants
                    .map(|it| backends.iter().filter(|&&on| on == it.backend).count())
                    .sum::<usize>()
            });
            stage.absences().len() + runs.sum::<usize>()
        };
        self.stages.iter().map(count).sum()
    }

    /// Hands over each cell as it is made, until `emit` has had enough.
    pub(crate) fn measure(
        mut self,
        mut emit: impl FnMut(RuntimeCell) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.stages.iter().flat_map(Stage::absences).try_for_each(&mut emit)?;
        for mut stage in self.stages {
            let Heat { entrants, samples, oracle } = stage.heat;
            stage.start(self.command);
            let (Ok(samples), false) = (samples, stage.stations.is_empty()) else { continue };
            let kernels: Vec<Ready> = entrants.iter().map(Entrant::ready).collect();
            let mut seat = oracle.entrants().first().map(|first| {
                let start =
                    || Station::first_for(first, self.plan.devices.as_deref(), self.command);
                Seat::new(oracle, self.oracles.remove(oracle.label()).map_or_else(start, Ok))
            });
            let version = seat.as_ref().map_or(Some(REFERENCE_VERSION.to_owned()), Seat::version);
            let (stations, seat_mut) = (&mut stage.stations[..], seat.as_mut());
            let mut venue = Venue { stations, seat: seat_mut, kernels: &kernels, oracle, version };
            if self.plan.timing || self.plan.sweeping.is_some() {
                samples
                    .iter()
                    .flat_map(|sample| venue.cells_alone(sample))
                    .try_for_each(&mut emit)?;
            } else {
                venue.overlapped(samples, &mut emit)?;
            }
            let station = seat.and_then(Seat::into_station);
            self.oracles.extend(station.map(|station| (oracle.label().to_owned(), station)));
        }
        ControlFlow::Continue(())
    }
}

impl Stage<'_> {
    fn start(&mut self, command: &WorkerCommand) {
        let present = self.offers.extract_if(.., |offer| offer.adapters.is_ok());
        self.stations.extend(present.flat_map(|offer| offer.start(command)));
    }

    /// One cell per op for each kernel that has no device or no cases. It stands for both variants,
    /// if both were selected.
    fn absences(&self) -> Vec<RuntimeCell> {
        let Heat { entrants, samples, oracle } = self.heat;
        let mut cells = BTreeMap::new();
        for entrant in entrants {
            let offer = self.offers.iter().find(|offer| offer.backend == entrant.backend);
            let verdict = match (samples, offer.map(|offer| &offer.adapters)) {
                (_, Some(Err(StartError::Unavailable(why)))) => Verdict::skipped(why.to_string()),
                (_, Some(Err(StartError::Fault(fault)))) => Verdict::error(fault.to_string()),
                (Err(why), _) => Verdict::error(why),
                _ => continue,
            };
            let mut cell = caseless(entrant, oracle, verdict);
            let twin = |it: &Entrant| {
                (it.backend, &it.op) == (entrant.backend, &entrant.op)
                    && it.variant.zip(entrant.variant).is_some_and(|(a, b)| a != b)
            };
            let op = entrant.op.parse().ok();
            if let Some(op) = op.filter(|_| entrants.iter().any(twin)) {
                (cell.kernel, cell.variant) =
                    (Kernel::built_in_name(op, entrant.backend, None), None);
            }
            cells.insert((entrant.backend, op, cell.op.clone(), cell.kernel.clone()), cell);
        }
        cells.into_values().collect()
    }
}
