//! The inside of a built-in worker.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Backend, Device, Unavailable};

use super::protocol::{self, Hello, Reply, Request};
use crate::Program;
use crate::cpu::Cpu;
use crate::webgpu::WebGpu;

/// A backend, as a worker drives it.
pub(crate) trait Runner {
    fn device(&self) -> Device;

    /// Writes the result over `output`. An error is a sentence for the cell's `reason`.
    fn run(&mut self, program: &Program, call: &Call, output: &mut Tensor) -> Result<(), String>;
}

/// Turns this process into the worker for a built-in backend, on the socket that is its standard
/// input. The process exits when the collector closes that socket.
pub fn serve(backend: Backend) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().map_err(|_| io::Error::other("only a collector can start a worker"))?;

    // Reading on a thread of its own notices a dead collector even while a kernel hangs.
    let (sender, jobs) = mpsc::channel();
    let mut incoming = socket.try_clone()?;
    std::thread::spawn(move || {
        loop {
            match read_job(&mut incoming) {
                Err(error) if error.kind() != io::ErrorKind::InvalidData => std::process::exit(0),
                job => drop(sender.send(job)),
            }
        }
    });

    let runner = open(backend);
    let hello = Hello {
        protocol: protocol::VERSION,
        device: runner.as_ref().ok().map(|runner| runner.device()),
        unavailable: runner.as_ref().err().cloned(),
    };
    protocol::send(&mut socket, &hello, [])?;
    let Ok(mut runner) = runner else { return Ok(()) };
    for job in jobs {
        let (request, call, mut output) = job?;
        match runner.run(&request.program, &call, &mut output) {
            Ok(()) => protocol::send(&mut socket, &Reply::Output(request.output), [&output])?,
            Err(reason) => protocol::send(&mut socket, &Reply::Error(reason), [])?,
        }
    }
    Ok(())
}

fn open(backend: Backend) -> Result<Box<dyn Runner>, Unavailable> {
    match backend {
        Backend::Cpu => Ok(Box::new(Cpu::new())),
        Backend::Webgpu => Ok(Box::new(WebGpu::open()?)),
        Backend::Cuda | Backend::Metal => Err(Unavailable {
            reason: format!("This release has no {} backend.", backend.meaning()),
            help: "The webgpu backend can run WGSL kernels on the same GPU.".to_owned(),
        }),
    }
}

fn read_job(socket: &mut UnixStream) -> io::Result<(Request, Call, Tensor)> {
    let request: Request = protocol::receive(socket)?;
    let mut inputs = BTreeMap::new();
    for input in &request.inputs {
        inputs.insert(input.name.clone(), input.read(socket)?);
    }
    let output = request.output.read(socket)?;
    let call = Call::new(request.op, inputs, &request.attributes).map_err(protocol::invalid)?;
    Ok((request, call, output))
}
