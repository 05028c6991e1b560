//! Another kernel as the oracle.

use congruence_numerics::{Tensor, poison_look_alikes};
use congruence_runners::{Spent, StartError, Task};
use congruence_schema::{Backend, Verdict};

use crate::entrant::Ready;
use crate::roster::Oracle;
use crate::station::Station;

/// An oracle that is a kernel, with its worker or the reason that it has none.
pub(crate) struct Seat<'a> {
    oracle: &'a Oracle,
    kernels: Vec<Ready<'a>>,
    station: Result<Station, StartError>,
}

impl<'a> Seat<'a> {
    pub(crate) fn new(oracle: &'a Oracle, station: Result<Station, StartError>) -> Self {
        Self { oracle, kernels: oracle.entrants().iter().map(|it| it.ready()).collect(), station }
    }

    pub(crate) fn into_station(self) -> Option<Station> {
        self.station.ok()
    }

    /// What its bits depend on: its source, its driver and its device.
    pub(crate) fn version(&self) -> Option<String> {
        let device = &self.station.as_ref().ok()?.device;
        let source = self.kernels.first()?.source_sha256.map(|hash| format!("{hash}, "));
        Some(format!("{}{}, on {}", source.unwrap_or_default(), device.driver, device.model))
    }

    /// Runs it for its time alone.
    pub(crate) fn time(&mut self, task: &dyn Task) -> Result<Spent, String> {
        let kernel = self.kernels.iter().find(|kernel| kernel.entrant.op == task.op_name());
        let station = self.station.as_mut().map_err(|why| why.to_string())?;
        station.time(kernel.ok_or("The oracle lacks this op.")?, task)
    }

    /// Its output, or else the verdict of every kernel on this case: nothing stands in for it.
    pub(crate) fn ask(&mut self, task: &dyn Task) -> Result<Tensor, Box<Verdict>> {
        let label = self.oracle.label();
        let said = |verdict: fn(String) -> Verdict, what: String| {
            Box::new(verdict(format!("The oracle {label} {what}")))
        };
        let kernel = self.kernels.iter().find(|kernel| kernel.entrant.op == task.op_name());
        let kernel = kernel.ok_or_else(|| said(Verdict::error, "lacks this op.".to_owned()))?;
        let station = self.station.as_mut().map_err(|why| {
            // A host need not have a GPU, but it does need the software that its config names.
            let no_gpu =
                kernel.entrant.backend != Backend::Cpu && matches!(why, StartError::Unavailable(_));
            said(
                if no_gpu { Verdict::skipped } else { Verdict::error },
                format!("cannot run. {why}"),
            )
        })?;
        if let Some(why) = kernel.entrant.refusal(task) {
            let required = matches!(self.oracle, Oracle::Kernel { required: true, .. });
            let verdict = if required { Verdict::error } else { Verdict::skipped };
            return Err(said(verdict, format!("cannot compute this case: {why}.")));
        }
        let failed = |why: String| said(Verdict::error, format!("failed. {why}"));
        let run = station.run(kernel, task).map_err(failed)?;
        if let Some(breach) = run.breaches.iter().flatten().next() {
            return Err(failed(breach.to_string()));
        }
        if let Some(name) = run.changed_inputs.iter().flatten().next() {
            return Err(failed(format!("It changed the input {name}.")));
        }
        // Two kernels that skip the same elements would agree on the poison there.
        let poison = Tensor::poisoned(task.dtype(), &[1]).map(|poison| poison.bits(0));
        // A sweep's inputs have the poison's payload too, and a kernel may pass that on.
        let is_passed_on = |&at: &usize| {
            let input = task.given().first().filter(|it| at < it.1.len()).map(|it| it.1.bits(at));
            poison_look_alikes(task.dtype()).any(|bits| Some(bits) == input)
        };
        let mut poisoned = (0..run.output.len()).filter(|&at| Some(run.output.bits(at)) == poison);
        match poisoned.find(|at| !is_passed_on(at)) {
            Some(at) => Err(failed(format!("It left element {at} of its output unwritten."))),
            None => Ok(run.output),
        }
    }
}
