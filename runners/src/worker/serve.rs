//! The inside of a built-in worker.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use congruence_numerics::{Call, Op, Tensor, View};
use congruence_schema::{Backend, Unavailable};

use super::Choice;
use super::protocol::{self, Hello, Placed, Reply, Request};
use crate::backend::{Found, Run, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{cpu, cuda, metal, webgpu};

/// Turns this process into the worker for a built-in backend, on the socket that is its standard
/// input. The process exits when the collector closes that socket.
pub fn serve(backend: Backend, choice: Choice) -> io::Result<()> {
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

/// `tensors` are the inputs and then the outputs, unless the request has patterns.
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
    if tensors.len() != request.inputs.len() + request.outputs().count() {
        return Err(protocol::invalid("patterns make one input and one output"));
    }
    let outputs = tensors.split_off(request.inputs.len());
    let tensors = Vec::from_iter(tensors.into_iter().map(Tensor::into_shared));
    let sent = Vec::from_iter(request.inputs.iter().map(|it| &it.name).zip(tensors.clone()));
    let call = call_of(&request, tensors)?;
    let mut memory = Memory::new(&call, &outputs);
    let retyped = sent.iter().filter(|it| it.1.dtype() != request.dtype);
    retyped.for_each(|(name, x)| memory.replace_input(name, x));
    let mut watch = Stopwatch::start(request.timed);
    let run =
        Run { program: &request.program, call: &call, memory: &mut memory, watch: &mut watch };
    if request.compile_only {
        // A run that follows says what went wrong.
        let _ = run.each_pass(|pass| runner.compile(pass));
        return protocol::send(socket, &Reply { spent: Some(watch.spent), ..Reply::default() }, []);
    }
    let ran = match run.on(runner) {
        Ok(ran) => ran,
        Err(why) => {
            let reply =
                Reply { error: Some(why), healthy: runner.is_healthy(), ..Reply::default() };
            return protocol::send(socket, &reply, []);
        }
    };
    let changed = sent.iter().filter(|(name, x)| !memory.holds_input(name, x));
    let changed_inputs = (!ran.widened).then(|| changed.map(|it| it.0.clone()).collect());
    let reply = Reply {
        output: Some(request.output),
        more_outputs: request.more_outputs,
        changed_inputs,
        breaches: Some(memory.breaches())
            .filter(|seen| !((ran.fenced || ran.widened) && seen.is_empty())),
        compilation: ran.compilation,
        spent: Some(watch.spent),
        ..Reply::default()
    };
    protocol::send(socket, &reply, memory.outputs().into_iter().map(|it| it.tensor()))
}

/// Opens the chosen adapter, if one is chosen, and says in `hello` what there is.
fn open(
    backend: Backend,
    choice: Choice,
    hello: &mut Hello,
) -> Result<Option<Box<dyn Runner>>, Unavailable> {
    let mut all = find(backend)?.into_iter();
    let Choice::Adapter(index) = choice else {
        hello.adapters = all.map(|found| found.adapter).collect();
        return Ok(None);
    };
    let lost = |reason| Unavailable { reason, help: "Check this device's driver.".to_owned() };
    let found = all.nth(index).ok_or_else(|| lost(format!("There is no {backend}:{index}.")))?;
    let device = found.adapter.device;
    let runner =
        (found.open)().map_err(|why| lost(format!("{} would not open: {why}.", device.model)))?;
    (hello.device, hello.exclusive) = (Some(device), runner.is_exclusive());
    Ok(Some(runner))
}

fn read_job(socket: &mut UnixStream) -> io::Result<(Request, Vec<Tensor>)> {
    let request: Request = protocol::receive(socket)?;
    let sent =
        request.inputs.iter().chain(request.outputs()).filter(|_| request.patterns.is_none());
    let tensors = sent.map(|tensor| tensor.read(socket)).collect::<io::Result<_>>()?;
    Ok((request, tensors))
}

fn call_of(request: &Request, tensors: Vec<Tensor>) -> io::Result<Call> {
    let Request { op, attributes, defaults, sizes, inputs, dtype, declarations, .. } = request;
    let op = match declarations.is_empty() {
        true => op.parse().map_err(protocol::invalid)?,
        false => Op::declared(declarations).map_err(protocol::invalid)?,
    };
    let (mut dense, mut views) = (BTreeMap::new(), BTreeMap::new());
    for (input, mut tensor) in inputs.iter().zip(tensors) {
        if let Some(Placed { offset, strides, .. }) = input.view.clone() {
            let view = View { offset, strides, storage: tensor };
            tensor = view
                .gathered(&input.shape)
                .ok_or(protocol::invalid("a view leaves its storage"))?;
            views.insert(input.name.clone(), view);
        }
        dense.insert(input.name.clone(), tensor);
    }
    let mut all = attributes.clone();
    all.extend(defaults.clone().into_iter().filter(|(name, _)| !name.starts_with("return_")));
    let call = Call::with_sizes(op, dense, &all, &Vec::from_iter(sizes.clone()));
    let call = request.more_outputs.iter().fold(call, |call, it| call?.for_output(&it.name));
    call.and_then(|call| call.stored_as(*dtype))
        .map(|call| call.with_views(views))
        .map_err(protocol::invalid)
}

/// A backend's adapters, best first. There is at least one.
fn find(backend: Backend) -> Result<Vec<Found>, Unavailable> {
    let mut found = match backend {
        Backend::Cpu => vec![cpu::find()],
        Backend::Cuda => cuda::find()?,
        Backend::Metal => metal::find()?,
        Backend::Webgpu => webgpu::find()?,
    };
    number_twins(found.iter_mut().map(|found| &mut found.adapter.device.model));
    Ok(found)
}

/// A model is part of a cell's key. If eight like GPUs shared one, the last would hide the rest.
fn number_twins<'a>(models: impl Iterator<Item = &'a mut String>) {
    let mut seen = Vec::new();
    for model in models {
        seen.push(model.clone());
        match seen.iter().filter(|earlier| *earlier == model).count() {
            1 => {}
            count => model.push_str(&format!(" #{count}")),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn like_devices_are_told_apart_and_the_first_keeps_its_name() {
        let mut models = ["H100", "T4", "H100", "H100"].map(str::to_owned);
        super::number_twins(models.iter_mut());
        assert_eq!(models, ["H100", "T4", "H100 #2", "H100 #3"]);
    }
}
