//! A heat's kernels on its devices: the order in which their cases are run, judged and timed.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use congruence_schema::RuntimeCell;

use crate::entrant::Ready;
use crate::oracle::Seat;
use crate::roster::Oracle;
use crate::sample::Sample;
use crate::station::Station;
use crate::tried::Tried;
use crate::{sweep, timing};

/// How many cases the devices may be ahead of the judge. Each holds its inputs and outputs.
const AHEAD: usize = 12;

pub(crate) struct Venue<'a, 'o> {
    pub stations: &'a mut [Station],
    /// Unless the oracle is the reference.
    pub seat: Option<&'a mut Seat<'o>>,
    pub kernels: &'a [Ready<'a>],
    pub oracle: &'a Oracle,
    pub version: Option<String>,
}

impl Venue<'_, '_> {
    /// A driver compiles on one thread, and a GPU leaves the host idle, so judging goes on beside.
    pub(crate) fn overlapped(
        self,
        samples: &[Sample],
        emit: impl FnMut(RuntimeCell) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Self { stations, mut seat, kernels, oracle, version } = self;
        thread::scope(|scope| {
            let (sender, tried) = mpsc::sync_channel(AHEAD);
            scope.spawn(move || {
                let run = |sample| Tried::on(stations, seat.as_deref_mut(), kernels, sample);
                samples.iter().filter_map(run).try_for_each(|tried| sender.send(tried).ok())
            });
            tried.into_iter().flat_map(|tried| tried.cells(oracle, &version)).try_for_each(emit)
        })
    }

    /// The cells of a sweep, or those of a case with their timings. Nothing else runs meanwhile.
    pub(crate) fn cells_alone(&mut self, sample: &Sample) -> Vec<RuntimeCell> {
        let Self { stations, seat, kernels, oracle, version } = self;
        if let Some(swept) = sample.swept() {
            return sweep::cells(
                swept,
                (stations, kernels),
                seat.as_deref_mut(),
                (oracle, version),
            );
        }
        let Some(tried) = Tried::on(stations, seat.as_deref_mut(), kernels, sample) else {
            return Vec::new();
        };
        let given = tried.given.clone();
        let mut cells = tried.cells(oracle, version);
        // The cells come station by station, and on each in the kernels' order.
        let mut untimed = cells.iter_mut();
        for station in stations.iter_mut() {
            let backend = station.backend;
            let fitting = kernels.iter().filter(|kernel| kernel.fits(backend, sample.op()));
            for (kernel, cell) in fitting.zip(&mut untimed) {
                timing::time(cell, (station, kernel), seat.as_deref_mut(), given.task());
            }
        }
        cells
    }
}
