//! A group's kernels on its devices: the order in which their cases are run, judged and timed.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use congruence_schema::RuntimeCell;

use super::case::CaseRuns;
use super::oracle::OracleRunner;
use super::{sweep, timing};
use crate::devices::DeviceRunner;
use crate::kernels::LoadedKernel;
use crate::kernels::Oracle;
use crate::kernels::Sample;

/// How many cases the devices may be ahead of the judge. Each holds its inputs and outputs.
const AHEAD: usize = 12;

pub(crate) struct GroupRun<'a, 'o> {
    pub runners: &'a mut [DeviceRunner],
    /// Unless the oracle is the reference.
    pub oracle_runner: Option<&'a mut OracleRunner<'o>>,
    pub kernels: &'a [LoadedKernel<'a>],
    pub oracle: &'a Oracle,
    pub version: Option<String>,
}

impl GroupRun<'_, '_> {
    /// A driver compiles on one thread, and a GPU leaves the host idle, so judging goes on beside.
    pub(crate) fn overlapped(
        self,
        samples: &[Sample],
        emit: impl FnMut(RuntimeCell) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let Self { runners, mut oracle_runner, kernels, oracle, version } = self;
        thread::scope(|scope| {
            let (sender, tried) = mpsc::sync_channel(AHEAD);
            scope.spawn(move || {
                let run =
                    |sample| CaseRuns::on(runners, oracle_runner.as_deref_mut(), kernels, sample);
                samples.iter().filter_map(run).try_for_each(|tried| sender.send(tried).ok())
            });
            tried.into_iter().flat_map(|tried| tried.cells(oracle, &version)).try_for_each(emit)
        })
    }

    /// The cells of a sweep, or those of a case with their timings. Nothing else runs meanwhile.
    pub(crate) fn cells_alone(&mut self, sample: &Sample) -> Vec<RuntimeCell> {
        let Self { runners, oracle_runner, kernels, oracle, version } = self;
        if let Some(swept) = sample.swept() {
            return sweep::cells(
                swept,
                (runners, kernels),
                oracle_runner.as_deref_mut(),
                (oracle, version),
            );
        }
        let Some(tried) = CaseRuns::on(runners, oracle_runner.as_deref_mut(), kernels, sample)
        else {
            return Vec::new();
        };
        let given = tried.given.clone();
        let mut cells = tried.cells(oracle, version);
        // The cells come runner by runner, and on each in the kernels' order.
        let mut untimed = cells.iter_mut();
        for runner in runners.iter_mut() {
            let backend = runner.backend;
            let fitting = kernels.iter().filter(|kernel| kernel.fits(backend, sample.op()));
            for (kernel, cell) in fitting.zip(&mut untimed) {
                timing::time(cell, (runner, kernel), oracle_runner.as_deref_mut(), &given.call);
            }
        }
        cells
    }
}
