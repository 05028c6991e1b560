//! The runtime axis: each kernel on each of its cases, judged against the reference and truth.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use congruence_numerics::{Case, Expected, Library, REFERENCE_VERSION, Tolerance};
use congruence_runners::{Kernel, Program, StartError, Worker, WorkerCommand};
use congruence_schema::{Backend, BackendReport, Op, RuntimeCell, Variant, Verdict};

use crate::{Plan, environment};

/// A plan's workers, started.
pub(crate) struct Bench<'a> {
    plan: &'a Plan,
    workers: BTreeMap<Backend, Result<Worker, StartError>>,
}

impl<'a> Bench<'a> {
    pub(crate) fn start(plan: &'a Plan, command: &WorkerCommand) -> Self {
        let with_kernels = plan.kernels.iter().map(|kernel| kernel.backend);
        let backends: BTreeSet<Backend> =
            with_kernels.chain(plan.without_kernels.iter().map(|&(backend, _)| backend)).collect();
        let workers =
            backends.into_iter().map(|backend| (backend, Worker::start(command, backend)));
        Self { plan, workers: workers.collect() }
    }

    pub(crate) fn reports(&self) -> Vec<BackendReport> {
        self.workers.iter().map(|(&backend, worker)| environment::report(backend, worker)).collect()
    }

    /// How many cells [`Bench::measure`] will give.
    pub(crate) fn cell_count(&self) -> usize {
        let runs = self.plan.cases.iter().map(|case| self.runnable(case).len());
        self.absences().count() + runs.sum::<usize>()
    }

    /// Hands over each cell as it is made, until `emit` has had enough.
    pub(crate) fn measure(
        &mut self,
        mut emit: impl FnMut(RuntimeCell) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        self.absences().try_for_each(&mut emit)?;
        for case in &self.plan.cases {
            let kernels = self.runnable(case);
            if kernels.is_empty() {
                continue;
            }
            let call = case.call();
            let expected = Expected::of_reference(&call);
            for kernel in kernels {
                let Some(Ok(worker)) = self.workers.get_mut(&kernel.backend) else { continue };
                let verdict = match worker.run(&kernel.program, &call) {
                    Ok(output) => expected.diagnose(&output, promise(kernel)),
                    Err(fault) => Verdict::error(fault.to_string()),
                };
                let device = worker.device();
                emit(RuntimeCell {
                    device: Some(device.model.clone()),
                    driver: Some(device.driver.clone()),
                    software_device: device.software,
                    dtype: Some(case.dtype()),
                    shape: Some(call.shape_text()),
                    inputs: call
                        .inputs()
                        .map(|(name, x)| (name.to_owned(), x.shape().to_vec()))
                        .collect(),
                    attributes: call.attributes().clone(),
                    suite: Some(case.suite()),
                    seed: Some(case.seed()),
                    ..caseless(&kernel.name, kernel.op, kernel.backend, kernel.variant, verdict)
                })?;
            }
        }
        ControlFlow::Continue(())
    }

    fn runnable(&self, case: &Case) -> Vec<&'a Kernel> {
        let kernels = self.plan.kernels.iter().filter(|kernel| kernel.op == case.op());
        kernels.filter(|kernel| self.workers[&kernel.backend].is_ok()).collect()
    }

    /// One cell per op for each backend that has no worker.
    fn absences(&self) -> impl Iterator<Item = RuntimeCell> {
        let kernels =
            self.plan.kernels.iter().map(|k| (k.name.clone(), k.op, k.backend, k.variant));
        let lacking = self
            .plan
            .without_kernels
            .iter()
            .map(|&(backend, op)| (format!("k_{op}"), op, backend, None));
        kernels.chain(lacking).filter_map(|(name, op, backend, variant)| {
            let verdict = match self.workers[&backend].as_ref().err()? {
                StartError::Unavailable(why) => Verdict::skipped(why.to_string()),
                StartError::Fault(fault) => Verdict::error(fault.to_string()),
            };
            Some(caseless(&name, op, backend, variant, verdict))
        })
    }
}

/// What a kernel is held to.
fn promise(kernel: &Kernel) -> Tolerance {
    match (kernel.variant, &kernel.program) {
        (Some(Variant::Strict), _) => Tolerance::Exact,
        (Some(Variant::Native), Program::Wgsl { .. }) => Tolerance::Bound(Library::Wgsl),
        _ => Tolerance::Bound(Library::Standard),
    }
}

fn caseless(
    kernel: &str,
    op: Op,
    backend: Backend,
    variant: Option<Variant>,
    verdict: Verdict,
) -> RuntimeCell {
    RuntimeCell {
        op: Some(op.to_string()),
        kernel: kernel.to_owned(),
        variant,
        backend,
        device: None,
        driver: None,
        software_device: false,
        dtype: None,
        shape: None,
        inputs: BTreeMap::new(),
        attributes: BTreeMap::new(),
        suite: None,
        seed: None,
        oracle: "reference".to_owned(),
        oracle_version: Some(REFERENCE_VERSION.to_owned()),
        verdict,
    }
}
