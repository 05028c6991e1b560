//! The collector's handle on a worker: timed per case, and restarted after any fault.

#[cfg(not(unix))]
compile_error!("Congruence's workers need Unix sockets. On Windows, build it under WSL.");

pub(crate) mod invocation;
mod process;
mod protocol;
pub(crate) mod serve;

use std::ffi::OsString;
use std::time::Duration;

use congruence_numerics::{Call, Patterns, Tensor};
use congruence_schema::{Backend, Compilation, Device, Guard, Unavailable};

use self::invocation::Invocation;
use self::process::Process;
use self::protocol::{Hello, Reply, Request};
use crate::{Adapter, Breach, MemoryLimit, Program, Spent, redact};

/// After so many failed restarts in a row, the remaining cases fail at once instead of each waiting
/// for its time-out.
const RESTARTS: u32 = 3;

/// nvcc gets this many times the time limit of a run. It takes minutes over a file of templates.
const COMPILING: u32 = 10;

/// The most bytes of one of a worker's texts that are kept. A cell must fit in an entry of the ledger.
const TEXT_KEPT: usize = 16 << 10;

/// Why a case gave no output, as a sentence.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{sentence}")]
pub struct Fault {
    sentence: String,
    /// Whether the worker gave no answer in time.
    pub timed_out: bool,
}

impl Fault {
    fn new(mut sentence: String) -> Self {
        make_recordable(&mut sentence);
        Self { sentence, timed_out: false }
    }
}

/// Takes the secrets out of a worker's text, and shortens it.
fn make_recordable(text: &mut String) {
    // A cut that came first could leave a part of a secret that is too short to recognise.
    *text = redact(&text[..text.floor_char_boundary(2 * TEXT_KEPT)]);
    text.truncate(text.floor_char_boundary(TEXT_KEPT));
}

/// Why a backend has no worker.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StartError {
    /// The worker ran, and found no device.
    #[error("{0}")]
    Unavailable(Unavailable),
    /// The worker did not get that far.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// How to start workers.
#[derive(Debug, Clone)]
pub struct WorkerCommand {
    /// A program that speaks the worker protocol.
    pub program: OsString,
    /// Its arguments. The backend's name is added after them, and then any other [`Choice`] than the first adapter.
    pub args: Vec<OsString>,
    /// How long it may take to start, and then for each case.
    pub timeout: Duration,
    /// The most memory that it may use.
    pub memory_limit: MemoryLimit,
}

impl WorkerCommand {
    /// Asks a worker for its backend's adapters, best first. There is at least one.
    pub fn adapters(&self, backend: Backend) -> Result<Vec<Adapter>, StartError> {
        greet(&self.invocation(backend, Choice::List)).map(|(_, hello)| hello.adapters)
    }

    fn invocation(&self, backend: Backend, choice: Choice) -> Invocation {
        let choice = match choice {
            Choice::List => Some("list".into()),
            Choice::Adapter(0) => None,
            Choice::Adapter(index) => Some(index.to_string().into()),
        };
        let args = self.args.iter().cloned().chain([backend.as_str().into()]).chain(choice);
        let (program, timeout, memory_limit) =
            (self.program.clone(), self.timeout, self.memory_limit);
        Invocation { program, args: args.collect(), folder: None, timeout, memory_limit }
    }
}

/// What a worker is started for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// To name its backend's adapters, and open none.
    List,
    /// To serve the adapter at this place in that list.
    Adapter(usize),
}

impl std::str::FromStr for Choice {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "list" { Ok(Self::List) } else { text.parse().map(Self::Adapter) }
    }
}

/// What one run of a kernel left behind.
#[derive(Debug)]
pub struct Observed {
    /// The output that the call is of.
    pub output: Tensor,
    /// Every output, if there are several.
    pub outputs: Vec<Tensor>,
    /// The inputs that came back with another hash, if the worker read them back.
    pub changed_inputs: Option<Vec<&'static str>>,
    /// The canaries that were overwritten, if there were any within the kernel's reach.
    pub breaches: Option<Vec<Breach>>,
    /// How it was compiled, if the worker says.
    pub compilation: Option<Compilation>,
    /// Where the time went, if the worker says.
    pub spent: Option<Spent>,
}

impl Observed {
    /// Nothing if a guard of memory did not watch this run, and otherwise the first thing that it saw.
    pub fn seen_by(&self, guard: Guard) -> Option<Option<String>> {
        let changed = |name| format!("The input {name} was changed by the run.");
        match guard {
            Guard::Canaries => Some(self.breaches.as_ref()?.first().map(Breach::to_string)),
            Guard::InputHashes => Some(self.changed_inputs.as_ref()?.first().map(changed)),
            _ => None,
        }
    }
}

/// A worker for one device.
#[derive(Debug)]
pub struct Worker {
    invocation: Invocation,
    device: Device,
    process: Option<Process>,
    failed_restarts: u32,
    /// Its first greeting, with the `modules_sha256` that it last gave.
    hello: Hello,
}

impl Worker {
    /// Starts a worker on the adapter at this place among [`WorkerCommand::adapters`].
    pub fn start(
        command: &WorkerCommand,
        backend: Backend,
        adapter: usize,
    ) -> Result<Self, StartError> {
        Self::invoke(command.invocation(backend, Choice::Adapter(adapter)))
    }

    /// Starts any worker, and waits for it to name its device.
    pub fn invoke(invocation: Invocation) -> Result<Self, StartError> {
        let (process, device, hello) = open(&invocation)?;
        // Until it has work, it would only keep other workers off such a device.
        let process = Some(process).filter(|_| !hello.exclusive);
        Ok(Self { invocation, device, process, failed_restarts: 0, hello })
    }

    /// Whether its device admits one process at a time, so that it must rest while another works.
    pub fn is_exclusive(&self) -> bool {
        self.hello.exclusive
    }

    /// Another worker for the same device, whose process starts with its first run.
    pub fn twin(&self) -> Self {
        let (invocation, device) = (self.invocation.clone(), self.device.clone());
        Self { invocation, device, process: None, failed_restarts: 0, hello: self.hello.clone() }
    }

    /// Multiplies its time limit.
    pub fn allow_longer(&mut self, times: u32) {
        self.invocation.timeout *= times;
    }

    /// Ends its process, to free its memory. The next run starts another.
    pub fn rest(&mut self) {
        self.process = None;
    }

    /// The device that every output of this worker comes from.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its last word on the user's code that it has loaded.
    pub fn modules_sha256(&self) -> Option<&str> {
        self.hello.modules_sha256.as_deref()
    }

    /// Runs a program on a call, whose outputs start as `initial`.
    pub fn observe(
        &mut self,
        program: &Program,
        call: &Call,
        initial: &[Tensor],
    ) -> Result<Observed, Fault> {
        self.exchange(Request::new(program, call), call, initial)
    }

    /// The same, by the device's own timer where it has one.
    pub fn time(
        &mut self,
        program: &Program,
        call: &Call,
        initial: &[Tensor],
    ) -> Result<Observed, Fault> {
        self.exchange(Request { timed: true, ..Request::new(program, call) }, call, initial)
    }

    /// Runs a call of one input on bit patterns in that input's place, into a poisoned output. Nothing,
    /// if this worker cannot make them itself and must be sent them.
    pub fn observe_patterns(
        &mut self,
        program: &Program,
        call: &Call,
        patterns: Patterns,
    ) -> Option<Result<Observed, Fault>> {
        let request = Request { patterns: Some(patterns), ..Request::new(program, call) };
        self.hello.makes_patterns.then(|| self.exchange(request, call, &[]))
    }

    fn exchange(
        &mut self,
        mut request: Request,
        call: &Call,
        initial: &[Tensor],
    ) -> Result<Observed, Fault> {
        let mut process = self.process.take().map_or_else(|| self.restart(), Ok)?;
        let inputs = call.given_to_kernels().map(|it| it.1).filter(|_| request.patterns.is_none());
        let tensors = Vec::from_iter(inputs.chain(initial).map(Tensor::bytes));
        let mut compile_ns = 0;
        if request.program.compiles_slowly()
            && process.compiled.insert((request.program.clone(), call.op().as_str(), call.dtype()))
        {
            request.compile_only = true;
            let reply: Reply =
                process.exchange(COMPILING * self.invocation.timeout, |channel| {
                    protocol::send(channel, &request, tensors.iter().copied())?;
                    protocol::receive(channel)
                })?;
            (request.compile_only, compile_ns) = (false, reply.spent.map_or(0, |it| it.compile_ns));
        }
        let (outputs, mut reply) = process.exchange(self.invocation.timeout, |channel| {
            protocol::send(channel, &request, tensors)?;
            let mut reply: Reply = protocol::receive(channel)?;
            let problem = match (reply.error.take(), &reply.output) {
                (Some(reason), _) => return Ok((Err(Fault::new(reason)), reply)),
                (_, None) => "it sent no output and no error".to_owned(),
                (_, Some(other)) if *other != request.output => format!("it sent {other:?}"),
                _ if reply.more_outputs != request.more_outputs => {
                    "it did not send `more_outputs` as it got them".to_owned()
                }
                _ => {
                    let outputs = request.outputs().map(|output| output.read(channel));
                    let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
                    return Ok((Ok(outputs), reply));
                }
            };
            Err(protocol::invalid(problem))
        })?;
        // A device that has reported an error may be lost, unless its worker knows better.
        if outputs.is_ok() || reply.healthy {
            self.process = Some(process);
        }
        self.hello.modules_sha256 = reply.modules_sha256.or(self.hello.modules_sha256.take());
        for Compilation { compiler, options, .. } in reply.compilation.iter_mut() {
            options.iter_mut().chain([compiler]).for_each(make_recordable);
        }
        let Reply {
            input_sha256, changed_inputs, patterns_kept, breaches, compilation, spent, ..
        } = reply;
        let spent = spent.map(|it| Spent { compile_ns: it.compile_ns.max(compile_ns), ..it });
        let is_changed = |&(name, tensor): &(&str, &Tensor)| match (&input_sha256, &changed_inputs)
        {
            (Some(after), _) => after.get(name) != Some(&tensor.sha256().to_string()),
            (_, Some(changed)) => changed.iter().any(|it| it == name),
            _ => patterns_kept == Some(false),
        };
        let changed_inputs = (input_sha256.is_some()
            || changed_inputs.is_some()
            || patterns_kept.is_some())
        .then(|| call.given_to_kernels().filter(is_changed).map(|(name, _)| name).collect());
        let mut outputs = outputs?;
        let output = if outputs.len() == 1 {
            outputs.remove(0)
        } else {
            outputs[call.output_place()].clone()
        };
        Ok(Observed { output, outputs, changed_inputs, breaches, compilation, spent })
    }

    fn restart(&mut self) -> Result<Process, Fault> {
        if self.failed_restarts == RESTARTS {
            let why = format!("The worker failed to restart {RESTARTS} times in a row.");
            return Err(Fault::new(why));
        }
        self.failed_restarts += 1;
        match open(&self.invocation) {
            Ok((process, device, _)) if device == self.device => {
                self.failed_restarts = 0;
                Ok(process)
            }
            // A GPU that has dropped out must not be stood in for by a software adapter.
            Ok((_, other, _)) => {
                Err(Fault::new(format!("The worker restarted on {}.", other.model)))
            }
            Err(error) => Err(Fault::new(error.to_string())),
        }
    }
}

fn open(invocation: &Invocation) -> Result<(Process, Device, Hello), StartError> {
    let (process, mut hello) = greet(invocation)?;
    let nameless = || Fault::new("The worker broke the protocol: it named no device.".to_owned());
    Ok((process, hello.device.take().ok_or_else(nameless)?, hello))
}

fn greet(invocation: &Invocation) -> Result<(Process, Hello), StartError> {
    let mut process = Process::spawn(invocation).map_err(|error| {
        let program = invocation.program.display();
        Fault::new(format!("The worker {program} could not be started: {error}."))
    })?;
    let mut hello =
        process.exchange(invocation.timeout, |channel| match protocol::receive(channel)? {
            Hello { protocol: other, .. } if other != protocol::VERSION => Err(protocol::invalid(
                format!("it speaks version {other}, not {}", protocol::VERSION),
            )),
            Hello { device: None, unavailable: None, adapters, .. } if adapters.is_empty() => {
                Err(protocol::invalid("its greeting has no device and no reason"))
            }
            hello => Ok(hello),
        })?;
    let devices = hello.adapters.iter_mut().map(|it| &mut it.device).chain(&mut hello.device);
    let absence = hello.unavailable.iter_mut().flat_map(|it| [&mut it.reason, &mut it.help]);
    devices.flat_map(|it| [&mut it.model, &mut it.driver]).chain(absence).for_each(make_recordable);
    match hello.unavailable.take() {
        Some(why) => Err(StartError::Unavailable(why)),
        None => Ok((process, hello)),
    }
}
