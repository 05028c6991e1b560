//! One device of a run, and its worker.

use std::collections::HashMap;

use congruence_numerics::{Call, Patterns};
use congruence_runners::{
    Fault, Invocation, Observed, Program, Spent, StartError, Worker, WorkerCommand,
};
use congruence_schema::{Backend, BackendReport, Device, Dtype};

use crate::devices::{Adapters, broken};
use crate::kernels::{Given, Implementation, LoadedKernel};

/// After so many time-outs in a row a kernel's other cases fail at once, instead of each waiting.
const PATIENCE: u32 = 2;

/// llvmpipe takes seconds to compile the largest `strict` shaders, and several times that on a busy host.
const SOFTWARE_SLOWNESS: u32 = 4;

#[derive(Debug)]
pub(crate) struct DeviceRunner {
    pub backend: Backend,
    pub device: Device,
    /// If it would not start, each of its cells is an error.
    worker: Result<Worker, String>,
    /// By kernel.
    time_outs: HashMap<String, u32>,
    /// The longest that each kernel took to compile, by its name, op and dtype.
    compiled_ns: HashMap<(String, String, Dtype), u64>,
}

/// Where a kernel has run.
pub(crate) struct Place {
    pub device: Device,
    pub modules_sha256: Option<String>,
}

impl DeviceRunner {
    pub(crate) fn new(backend: Backend, device: Device, worker: Result<Worker, String>) -> Self {
        Self { backend, device, worker, time_outs: HashMap::new(), compiled_ns: HashMap::new() }
    }

    /// A worker that is not this program.
    pub(crate) fn invoked(invocation: &Invocation, backend: Backend) -> Result<Self, StartError> {
        let worker = Worker::invoke(invocation.clone())?;
        Ok(Self::new(backend, worker.device().clone(), Ok(worker)))
    }

    /// One device for a kernel: the first of those that were picked, or else of the default ones.
    pub(crate) fn first_for(
        implementation: &Implementation,
        picked: Option<&[Adapters]>,
        command: &WorkerCommand,
    ) -> Result<Self, StartError> {
        let backend = implementation.backend;
        if let Some(invocation) = implementation.invocation() {
            return Self::invoked(invocation, backend);
        }
        let is_its = |it: &&Adapters| it.backend == backend && it.each().next().is_some();
        let picked = picked.into_iter().flatten().find(is_its).cloned();
        let listing = picked.unwrap_or_else(|| Adapters::of(command, backend).with_defaults_only());
        let first =
            Adapters { backend, adapters: Ok(listing.adapters?.into_iter().take(1).collect()) };
        let runner = first.start(command).pop();
        let runner = runner.ok_or_else(|| broken(format!("{backend} has no device.")));
        let started = runner.and_then(|it| it.report().unavailable.map_or(Ok(it), Err));
        started.map_err(StartError::Unavailable)
    }

    /// Whether a driver emulates its device on the CPU.
    pub(crate) fn is_emulated(&self) -> bool {
        self.backend != Backend::Cpu && self.device.software
    }

    /// Gives an emulated device the time that it needs to compile the built-in kernels.
    pub(crate) fn allow_for_compiling(&mut self) {
        if self.is_emulated() {
            self.worker.iter_mut().for_each(|it| it.allow_longer(SOFTWARE_SLOWNESS));
        }
    }

    /// Another runner for the same device, with a worker of its own.
    pub(crate) fn twin(&self) -> Self {
        let worker = self.worker.as_ref().map(Worker::twin).map_err(String::clone);
        Self::new(self.backend, self.device.clone(), worker)
    }

    pub(crate) fn report(&self) -> BackendReport {
        let found = self.worker.as_ref().map(|_| self.device.clone());
        BackendReport::new(self.backend, found.map_err(|why| broken(why.clone())))
    }

    /// Its device, and what its worker has loaded so far.
    pub(crate) fn place(&self) -> Place {
        let modules_sha256 = self.worker.as_ref().ok().and_then(Worker::modules_sha256);
        Place { device: self.device.clone(), modules_sha256: modules_sha256.map(str::to_owned) }
    }

    /// Whether its device admits one process at a time.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.worker.as_ref().is_ok_and(Worker::is_exclusive)
    }

    /// Ends its worker's process. The next run starts another.
    pub(crate) fn rest(&mut self) {
        self.worker.iter_mut().for_each(Worker::rest);
    }

    /// Runs a kernel once. The error is a sentence.
    pub(crate) fn run(&mut self, kernel: &LoadedKernel, call: &Call) -> Result<Observed, String> {
        let typed = kernel.implementation.typed(call)?;
        let initial = kernel.implementation.initial(&typed)?;
        let run = self.observe(kernel, call, |worker, program| {
            Ok(worker.observe(program, &typed, &initial))
        })?;
        let output = match run.outputs.get(1) {
            Some(count) => call.cut_to_count(run.output, count),
            None => run.output,
        };
        Ok(Observed { output: call.judged_output(output), ..run })
    }

    /// Runs a kernel once, on bit patterns in the place of a call's one input.
    pub(crate) fn run_patterns(
        &mut self,
        kernel: &LoadedKernel,
        template: &Given,
        patterns: Patterns,
    ) -> Result<Observed, String> {
        if kernel.implementation.typed(&template.call)?.is_retyped() {
            return Err(
                "A sweep needs one dtype throughout, and the kernel has `types`.".to_owned()
            );
        }
        self.observe(kernel, &template.call, |worker, program| {
            let poisoned = kernel.implementation.starts_poisoned();
            let made = poisoned.then(|| worker.observe_patterns(program, &template.call, patterns));
            made.flatten().map(Ok).unwrap_or_else(|| {
                let call = template.on_patterns(patterns);
                Ok(worker.observe(program, &call, &kernel.implementation.initial(&call)?))
            })
        })
    }

    /// Runs a kernel for its time alone. Whatever happens counts against no later case.
    pub(crate) fn time(&mut self, kernel: &LoadedKernel, call: &Call) -> Result<Spent, String> {
        let call = &*kernel.implementation.typed(call)?;
        let (program, initial) = (kernel.program.as_ref()?, kernel.implementation.initial(call)?);
        let worker = self.worker.as_mut().map_err(|why| why.clone())?;
        let run = worker.time(program, call, &initial).map_err(|fault| fault.to_string())?;
        if run.breaches.iter().flatten().next().is_some() {
            worker.rest();
            return Err(format!("{} wrote out of bounds.", kernel.implementation.name));
        }
        let mut spent = run.spent.ok_or("A worker does not report its time.")?;
        spent.compile_ns = self.longest_compile(kernel, call, spent);
        Ok(spent)
    }

    fn longest_compile(&mut self, kernel: &LoadedKernel, call: &Call, spent: Spent) -> u64 {
        let key = (kernel.implementation.name.clone(), call.op().as_str().to_owned(), call.dtype());
        let longest = self.compiled_ns.entry(key).or_default();
        *longest = spent.compile_ns.max(*longest);
        *longest
    }

    fn observe(
        &mut self,
        kernel: &LoadedKernel,
        call: &Call,
        run: impl FnOnce(&mut Worker, &Program) -> Result<Result<Observed, Fault>, String>,
    ) -> Result<Observed, String> {
        let program = kernel.program.as_ref()?;
        let worker = self.worker.as_mut().map_err(|why| why.clone())?;
        let time_outs = self.time_outs.entry(kernel.implementation.name.clone()).or_default();
        if *time_outs == PATIENCE {
            return Err(format!("It was not tried: it had timed out {PATIENCE} times in a row."));
        }
        let observed = run(worker, program)?;
        *time_outs = match &observed {
            Err(fault) if fault.timed_out => *time_outs + 1,
            _ => 0,
        };
        // What went through the canaries of a process's own memory may have gone further.
        let breached = |run: &Observed| run.breaches.as_ref().is_some_and(|seen| !seen.is_empty());
        if self.backend == Backend::Cpu && observed.as_ref().is_ok_and(breached) {
            worker.rest();
        }
        let observed = observed.map_err(|fault| fault.to_string())?;
        if let Some(spent) = observed.spent {
            self.longest_compile(kernel, call, spent);
        }
        Ok(observed)
    }
}
