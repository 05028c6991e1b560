//! One case on every device, from its inputs to its cells.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use congruence_numerics::{Op, REFERENCE_VERSION, Tensor};
use congruence_schema::{Hash, RuntimeCell, Verdict};

use super::guards::{Baseline, GuardedRuns};
use super::oracle::OracleRunner;
use crate::devices::{DeviceRunner, Place};
use crate::kernels::Body;
use crate::kernels::Oracle;
use crate::kernels::{Given, Sample};
use crate::kernels::{Implementation, LoadedKernel};

/// A case that every device has run, and that is yet to be judged.
pub(crate) struct CaseRuns<'a> {
    sample: &'a Sample,
    pub given: Arc<Given>,
    /// The oracle's output, unless it is the reference, which the judge computes.
    stock: Result<Option<Tensor>, Box<Verdict>>,
    runs: Vec<(Place, &'a LoadedKernel<'a>, Result<GuardedRuns, String>)>,
}

impl<'a> CaseRuns<'a> {
    /// Runs the case on all the runners at once, if any has a kernel for it.
    pub(crate) fn on(
        runners: &mut [DeviceRunner],
        oracle_runner: Option<&mut OracleRunner>,
        kernels: &'a [LoadedKernel<'a>],
        sample: &'a Sample,
    ) -> Option<Self> {
        let kernels_on = |backend| kernels.iter().filter(move |it| it.fits(backend, sample.op()));
        runners.iter().flat_map(|runner| kernels_on(runner.backend)).next()?;
        let given = sample.given();
        let stock = oracle_runner.map(|oracle_runner| oracle_runner.ask(&given.call)).transpose();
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
        let runs = side_by_side(runners.iter_mut(), run).into_iter().flatten().collect();
        Some(Self { sample, given, stock, runs })
    }

    pub(crate) fn cells(self, oracle: &Oracle, version: &Option<String>) -> Vec<RuntimeCell> {
        let standard = self.stock.map(|stock| Baseline::new(&self.given, stock));
        let suite = self.sample.drawing().map(|(suite, _)| suite);
        let cell =
            |(place, kernel, guarded): (Place, &LoadedKernel, Result<GuardedRuns, String>)| {
                let verdict = match (&standard, guarded) {
                    (Err(verdict), _) => (**verdict).clone(),
                    (_, Err(reason)) => Verdict::error(reason),
                    (Ok(standard), Ok(guarded)) => {
                        guarded.verdict(kernel.implementation, &self.given, standard, suite)
                    }
                };
                let mut cell = on_device(kernel, place, (oracle, version), verdict);
                self.sample.describe(&self.given, &mut cell);
                cell
            };
        side_by_side(self.runs, cell)
    }
}

/// A cell that is yet to be told its case.
pub(crate) fn on_device(
    kernel: &LoadedKernel,
    Place { device, modules_sha256 }: Place,
    (oracle, version): (&Oracle, &Option<String>),
    mut verdict: Verdict,
) -> RuntimeCell {
    verdict.source_sha256 = kernel.source_sha256.map(|hash| hash.to_string());
    kernel.provenance.iter().for_each(|it| it.record(modules_sha256.as_deref(), &mut verdict));
    let mut cell = caseless(kernel.implementation, oracle, verdict);
    let is_library =
        kernel.implementation.own().is_some_and(|it| matches!(it.body, Body::Library(_)));
    cell.driver = Some(if is_library { "a shared library".to_owned() } else { device.driver });
    (cell.device, cell.software_device) = (Some(device.model), device.software);
    cell.oracle_version = version.clone().or(cell.oracle_version);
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

pub(crate) fn caseless(
    kernel: &Implementation,
    oracle: &Oracle,
    mut verdict: Verdict,
) -> RuntimeCell {
    verdict.owner = kernel.own().and_then(|own| own.owner.clone());
    RuntimeCell {
        op: Some(kernel.op.to_string()),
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
        oracle_version: matches!(oracle, Oracle::Reference).then(|| reference_version(kernel.op)),
        verdict,
    }
}

/// A user's reference also changes with the formula.
fn reference_version(op: Op) -> String {
    match op.declarations() {
        [] => REFERENCE_VERSION.to_owned(),
        all => {
            let defining = Vec::from_iter(
                all.iter()
                    .map(|it| (&it.inputs, &it.outputs, &it.attributes, &it.sizes, &it.formula)),
            );
            format!(
                "{REFERENCE_VERSION}, formula {}",
                Hash::of(serde_json::json!(defining).to_string())
            )
        }
    }
}
