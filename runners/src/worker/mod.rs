//! The collector's handle on a worker: timed per case, and restarted after any fault.

#[cfg(not(unix))]
compile_error!("Congruence's workers need Unix sockets. On Windows, build it under WSL.");

mod channel;
mod process;
mod protocol;
pub(crate) mod serve;

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Backend, Device, Unavailable};

use self::process::Process;
use self::protocol::{Hello, Reply, Request};
use crate::Program;

/// After so many failed restarts in a row, the remaining cases fail at once instead of each waiting
/// for its time-out.
const RESTARTS: u32 = 3;

/// Why a case gave no output, as a sentence.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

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
    /// Its arguments. The backend's name is added after them.
    pub args: Vec<OsString>,
    /// How long it may take to start, and then for each case.
    pub timeout: Duration,
}

/// A worker for one backend.
#[derive(Debug)]
pub struct Worker {
    command: WorkerCommand,
    backend: Backend,
    device: Device,
    process: Option<Process>,
    failed_restarts: u32,
}

impl Worker {
    /// Starts a worker, and waits for it to name its device.
    pub fn start(command: &WorkerCommand, backend: Backend) -> Result<Self, StartError> {
        let (process, device) = greet(command, backend)?;
        Ok(Self {
            command: command.clone(),
            backend,
            device,
            process: Some(process),
            failed_restarts: 0,
        })
    }

    /// The device that every output of this worker comes from.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Runs a program on one call, into a poisoned output.
    pub fn run(&mut self, program: &Program, call: &Call) -> Result<Tensor, Fault> {
        let mut process = self.process.take().map_or_else(|| self.restart(), Ok)?;
        let poisoned = call.poisoned_output();
        let request = Request::new(program, call, &poisoned);
        let answer = process.exchange(self.command.timeout, |channel| {
            let inputs = call.inputs().map(|(_, tensor)| tensor);
            protocol::send(channel, &request, inputs.chain([&poisoned]))?;
            match protocol::receive(channel)? {
                Reply::Output(output) if output == request.output => output.read(channel).map(Ok),
                Reply::Output(other) => Err(protocol::invalid(format!("it sent {other:?}"))),
                Reply::Error(reason) => Ok(Err(Fault(reason))),
            }
        });
        // A device that has reported an error may be lost, so only success keeps the process.
        let output = answer??;
        self.process = Some(process);
        Ok(output)
    }

    fn restart(&mut self) -> Result<Process, Fault> {
        if self.failed_restarts == RESTARTS {
            return Err(Fault(format!("The worker failed to restart {RESTARTS} times in a row.")));
        }
        self.failed_restarts += 1;
        match greet(&self.command, self.backend) {
            Ok((process, device)) if device == self.device => {
                self.failed_restarts = 0;
                Ok(process)
            }
            // A GPU that has dropped out must not be stood in for by a software adapter.
            Ok((_, other)) => Err(Fault(format!("The worker restarted on {}.", other.model))),
            Err(error) => Err(Fault(error.to_string())),
        }
    }
}

fn greet(command: &WorkerCommand, backend: Backend) -> Result<(Process, Device), StartError> {
    let mut line = Command::new(&command.program);
    line.args(&command.args).arg(backend.as_str());
    let mut process = Process::spawn(line).map_err(|error| {
        Fault(format!("The worker {} could not be started: {error}.", command.program.display()))
    })?;
    let found = process.exchange(command.timeout, |channel| match protocol::receive(channel)? {
        Hello { protocol: protocol::VERSION, device, unavailable } => unavailable
            .map(Err)
            .or(device.map(Ok))
            .ok_or_else(|| protocol::invalid("its greeting has no device and no reason")),
        Hello { protocol: other, .. } => {
            Err(protocol::invalid(format!("it speaks version {other}, not {}", protocol::VERSION)))
        }
    })?;
    Ok((process, found.map_err(StartError::Unavailable)?))
}
