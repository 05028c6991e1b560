//! One case on every device, from its inputs to its cells.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use congruence_numerics::{REFERENCE_VERSION, Tensor};
use congruence_schema::{RuntimeCell, Verdict};

use crate::entrant::{Entrant, Ready};
use crate::oracle::Seat;
use crate::own::Body;
use crate::roster::Oracle;
use crate::sample::{Given, Sample};
use crate::station::{Place, Station};
use crate::trial::{Standard, Trial};

/// A case that every device has run, and that is yet to be judged.
pub(crate) struct Tried<'a> {
    sample: &'a Sample,
    pub given: Arc<Given>,
    /// The oracle's output, unless it is the reference, which the judge computes.
    stock: Result<Option<Tensor>, Box<Verdict>>,
    trials: Vec<(Place, &'a Ready<'a>, Result<Trial, String>)>,
}

impl<'a> Tried<'a> {
    /// Runs the case on all the stations at once, if any has a kernel for it.
    pub(crate) fn on(
        stations: &mut [Station],
        seat: Option<&mut Seat>,
        kernels: &'a [Ready<'a>],
        sample: &'a Sample,
    ) -> Option<Self> {
        let kernels_on = |backend| kernels.iter().filter(move |it| it.fits(backend, sample.op()));
        stations.iter().flat_map(|station| kernels_on(station.backend)).next()?;
        let given = sample.given();
        let stock = seat.map(|seat| seat.ask(given.task())).transpose();
        let run = |station: &mut Station| -> Vec<_> {
            let each = kernels_on(station.backend).map(|kernel| {
                let trial = match stock {
                    Ok(_) => Trial::run(station, kernel, &given),
                    Err(_) => Err(String::new()),
                };
                (station.place(), kernel, trial)
            });
            each.collect()
        };
        let trials = side_by_side(stations.iter_mut(), run).into_iter().flatten().collect();
        Some(Self { sample, given, stock, trials })
    }

    pub(crate) fn cells(self, oracle: &Oracle, version: &Option<String>) -> Vec<RuntimeCell> {
        let standard = self.stock.map(|stock| Standard::new(&self.given, stock));
        let suite = self.sample.drawing().map(|(suite, _)| suite);
        let cell = |(place, kernel, trial): (Place, &Ready, Result<Trial, String>)| {
            let verdict = match (&standard, trial) {
                (Err(verdict), _) => (**verdict).clone(),
                (_, Err(reason)) => Verdict::error(reason),
                (Ok(standard), Ok(trial)) => {
                    trial.verdict(kernel.entrant, &self.given, standard, suite)
                }
            };
            let mut cell = on_device(kernel, place, (oracle, version), verdict);
            self.sample.describe(&self.given, &mut cell);
            cell
        };
        side_by_side(self.trials, cell)
    }
}

/// A cell that is yet to be told its case.
pub(crate) fn on_device(
    kernel: &Ready,
    Place { device, modules_sha256 }: Place,
    (oracle, version): (&Oracle, &Option<String>),
    mut verdict: Verdict,
) -> RuntimeCell {
    verdict.source_sha256 = kernel.source_sha256.map(|hash| hash.to_string());
    kernel.provenance.iter().for_each(|it| it.record(modules_sha256.as_deref(), &mut verdict));
    let mut cell = caseless(kernel.entrant, oracle, verdict);
    let is_library = kernel.entrant.own().is_some_and(|it| matches!(it.body, Body::Library(_)));
    cell.driver = Some(if is_library { "a shared library".to_owned() } else { device.driver });
    (cell.device, cell.software_device) = (Some(device.model), device.software);
    cell.oracle_version.clone_from(version);
    cell
}

/// Works on each item on a thread of its own. The work waits on sockets and on rayon's pool, so it
/// must not run in that pool.
pub(crate) fn side_by_side<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let running: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let done = running.into_iter().map(|thread| thread.join());
        done.map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

pub(crate) fn caseless(kernel: &Entrant, oracle: &Oracle, mut verdict: Verdict) -> RuntimeCell {
    verdict.owner = kernel.own().and_then(|own| own.owner.clone());
    RuntimeCell {
        op: Some(kernel.op.clone()),
        kernel: kernel.name.clone(),
        variant: kernel.variant,
        backend: kernel.backend,
        device: None,
        driver: None,
        software_device: false,
        dtype: None,
        shape: None,
        inputs: BTreeMap::new(),
        attributes: BTreeMap::new(),
        suite: None,
        seed: None,
        oracle: oracle.label().to_owned(),
        oracle_version: matches!(oracle, Oracle::Reference).then(|| REFERENCE_VERSION.to_owned()),
        verdict,
    }
}
