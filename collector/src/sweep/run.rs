//! One sweep on every device. The kernels run a few stretches ahead of the judge.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread;

use congruence_numerics::{Sweeping, Tensor};
use congruence_runners::Observed;
use congruence_schema::{Compilation, Guard, RuntimeCell, Status, Verdict};

use super::Swept;
use crate::entrant::Ready;
use crate::oracle::Seat;
use crate::roster::Oracle;
use crate::station::Station;
use crate::tried::{on_device, side_by_side};

/// How many stretches may wait for the judge.
const AHEAD: usize = 4;

/// One kernel on one device.
struct Lane<'a> {
    kernel: &'a Ready<'a>,
    /// What ended its sweep, if anything has.
    stopped: Option<Verdict>,
    /// The memory guards that have watched every run, with the first thing that each saw.
    guards: Vec<(Guard, Option<String>)>,
    compilation: Option<Compilation>,
}

/// The cell of each kernel of the op, on each station of its backend.
pub(crate) fn cells(
    swept: &Swept,
    (stations, kernels): (&mut [Station], &[Ready]),
    mut seat: Option<&mut Seat>,
    (oracle, version): (&Oracle, &Option<String>),
) -> Vec<RuntimeCell> {
    let (task, patterns) = (swept.template.task(), swept.patterns);
    let lanes_of = |station: &Station| -> Vec<Lane> {
        let fitting = kernels.iter().filter(|it| it.fits(station.backend, task.op_name()));
        fitting.map(Lane::new).collect()
    };
    let mut lanes: Vec<Vec<Lane>> = stations.iter().map(lanes_of).collect();
    let promise = |lane: &Lane| lane.kernel.entrant.promise(seat.is_none());
    let promises: Vec<_> = lanes.iter().flatten().map(promise).collect();
    let (mut sweeping, mut left) =
        (Sweeping::new(patterns, task.known(), &promises), patterns.count());

    thread::scope(|scope| {
        let (sender, ran) = mpsc::sync_channel(AHEAD);
        let (stations, lanes) = (&mut *stations, &mut lanes);
        scope.spawn(move || {
            for stretch in Sweeping::stretches(patterns) {
                let going = lanes.iter().flatten().any(|lane| lane.stopped.is_none());
                if !going || swept.progress.abandoned.load(Ordering::Relaxed) {
                    return;
                }
                let stock = seat.as_deref_mut().map(|seat| {
                    swept.output(&stretch, |from| {
                        seat.ask(swept.template.on_patterns(patterns.from(from)).task())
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
                let run = |(station, lanes): (&mut Station, &mut Vec<Lane>)| {
                    Vec::from_iter(lanes.iter_mut().map(|lane| lane.run(station, swept, &stretch)))
                };
                let each =
                    stations.iter_mut().zip(&mut *lanes).filter(|(_, lanes)| !lanes.is_empty());
                let outputs: Vec<_> = side_by_side(each, run).into_iter().flatten().collect();
                if sender.send((stretch.len(), outputs, stock)).is_err() {
                    return;
                }
            }
        });
        for (count, outputs, stock) in ran {
            sweeping.take(&outputs, stock.as_ref());
            swept.progress.advance(count);
            left -= count;
        }
    });
    swept.progress.advance(left);

    let placed = stations
        .iter()
        .zip(lanes)
        .flat_map(|(station, lanes)| lanes.into_iter().map(|lane| (station.place(), lane)));
    let cell = |((place, lane), verdict): ((_, Lane), _)| {
        let mut cell = on_device(lane.kernel, place, (oracle, version), lane.verdict(verdict));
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
        let each = self.template.task().given()[0].1.len();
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
    fn new(kernel: &'a Ready<'a>) -> Self {
        let guards = vec![(Guard::Canaries, None), (Guard::InputHashes, None)];
        Self { kernel, stopped: None, guards, compilation: None }
    }

    fn run(
        &mut self,
        station: &mut Station,
        swept: &Swept,
        stretch: &Range<usize>,
    ) -> Option<Tensor> {
        self.stopped.is_none().then_some(())?;
        let output = swept.output(stretch, |from| {
            let run = station.run_patterns(self.kernel, &swept.template, swept.patterns.from(from));
            let start = swept.patterns.at(from);
            Ok(self.watch(run.map_err(|why| {
                format!("The sweep stopped at the inputs from {start:#x} on. {why}")
            })?))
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
