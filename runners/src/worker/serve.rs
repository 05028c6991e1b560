//! The inside of a built-in worker.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use congruence_numerics::{Call, Tensor};
use congruence_schema::{Backend, Unavailable};

use super::Choice;
use super::protocol::{self, Hello, Reply, Request};
use crate::backend::{self, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{Foreign, Task};

/// Turns this process into the worker for a built-in backend's first adapter, on the socket that is
/// its standard input. The process exits when the collector closes that socket.
pub fn serve(backend: Backend) -> io::Result<()> {
    serve_choice(backend, Choice::Adapter(0))
}

/// As [`serve`], for any adapter or for the list of them.
pub fn serve_choice(backend: Backend, choice: Choice) -> io::Result<()> {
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

    let mut hello = Hello { protocol: protocol::VERSION, makes_patterns: true, ..Hello::default() };
    let runner = open(backend, choice, &mut hello).unwrap_or_else(|why| {
        hello.unavailable = Some(why);
        None
    });
    protocol::send(&mut socket, &hello, [])?;
    let Some(mut runner) = runner else { return Ok(()) };
    for job in jobs {
        let (request, tensors) = job?;
        answer(&mut *runner, request, tensors, &mut socket)?;
    }
    Ok(())
}

/// `tensors` are the inputs and then the output, unless the request has patterns.
fn answer(
    runner: &mut dyn Runner,
    request: Request,
    mut tensors: Vec<Tensor>,
    socket: &mut UnixStream,
) -> io::Result<()> {
    if let (Some(patterns), [input]) = (request.patterns, &request.inputs[..]) {
        tensors.push(patterns.tensor(&input.shape).map_err(protocol::invalid)?);
        tensors.extend(Tensor::poisoned(request.output.dtype, &request.output.shape));
    }
    let output = tensors.pop().ok_or_else(|| protocol::invalid("patterns make one input"))?;
    let task = task_of(&request, tensors)?;
    let mut memory = Memory::new(&*task, &output);
    let mut watch = Stopwatch::start(request.timed);
    let ran = match runner.run(&request.program, &*task, &mut memory, &mut watch) {
        Ok(ran) => ran,
        Err(why) => {
            return protocol::send(socket, &Reply { error: Some(why), ..Reply::default() }, []);
        }
    };
    let (watched, made) = (!ran.widened, request.patterns.is_some());
    let is_kept = |input: &Tensor| memory.buffers[0].tensor() == input.bytes();
    let reply = Reply {
        output: Some(request.output),
        input_sha256: (watched && !made).then(|| memory.input_hashes()),
        patterns_kept: (watched && made).then(|| task.given().iter().all(|it| is_kept(it.1))),
        breaches: Some(memory.breaches())
            .filter(|seen| !((ran.fenced || ran.widened) && seen.is_empty())),
        compilation: ran.compilation,
        spent: Some(watch.spent),
        ..Reply::default()
    };
    protocol::send(socket, &reply, [memory.output().tensor()])
}

/// Opens the chosen adapter, if one is chosen, and says in `hello` what there is.
fn open(
    backend: Backend,
    choice: Choice,
    hello: &mut Hello,
) -> Result<Option<Box<dyn Runner>>, Unavailable> {
    let mut all = backend::find(backend)?.into_iter();
    let Choice::Adapter(index) = choice else {
        hello.adapters = all.map(|found| found.adapter).collect();
        return Ok(None);
    };
    let lost = |reason| Unavailable { reason, help: "Check this device's driver.".to_owned() };
    let found = all.nth(index).ok_or_else(|| lost(format!("There is no {backend}:{index}.")))?;
    let device = found.adapter.device;
    let runner =
        (found.open)().map_err(|why| lost(format!("{} would not open: {why}.", device.model)))?;
    hello.device = Some(device);
    Ok(Some(runner))
}

fn read_job(socket: &mut UnixStream) -> io::Result<(Request, Vec<Tensor>)> {
    let request: Request = protocol::receive(socket)?;
    let sent =
        request.inputs.iter().chain([&request.output]).filter(|_| request.patterns.is_none());
    let tensors = sent.map(|tensor| tensor.read(socket)).collect::<io::Result<_>>()?;
    Ok((request, tensors))
}

fn task_of(request: &Request, tensors: Vec<Tensor>) -> io::Result<Box<dyn Task>> {
    let Request { op, attributes, sizes, inputs, output, .. } = request;
    let inputs = inputs.iter().map(|input| input.name.clone()).zip(tensors);
    Ok(match op.parse() {
        Ok(op) => Box::new(
            Call::of_stored(op, inputs.collect(), attributes)
                .and_then(|call| call.stored_as(output.dtype))
                .map_err(protocol::invalid)?,
        ),
        Err(_) => {
            let (inputs, form) = (inputs.collect(), (output.dtype, output.shape.clone()));
            Box::new(Foreign::new(op.clone(), inputs, attributes.clone(), sizes.clone(), form))
        }
    })
}
