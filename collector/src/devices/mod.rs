//! Which devices a run uses, and their workers.

mod runner;

use congruence_runners::{Adapter, StartError, Worker, WorkerCommand};
use congruence_schema::{Backend, BackendReport, Device, Unavailable};

pub(crate) use self::runner::{DeviceRunner, Place};

/// A name that no device here answers to.
#[derive(Debug, thiserror::Error)]
#[error("no device matches {given:?}\nhelp: {}", if known.is_empty() { "the selected backends have none; `congruence backends` says why".to_owned() } else { format!("the selected backends have {}", known.join(", ")) })]
pub struct UnknownDevice {
    given: String,
    known: Vec<String>,
}

/// One backend's adapters, or why it has none.
#[derive(Debug, Clone)]
pub(crate) struct Adapters {
    pub backend: Backend,
    /// Each with its place in the backend's list.
    pub adapters: Result<Vec<(usize, Adapter)>, StartError>,
}

impl Adapters {
    pub(crate) fn of(command: &WorkerCommand, backend: Backend) -> Self {
        let adapters = command.adapters(backend).map(|all| all.into_iter().enumerate().collect());
        Self { backend, adapters }
    }

    pub(crate) fn with_defaults_only(mut self) -> Self {
        self.adapters.iter_mut().for_each(|all| all.retain(|(_, adapter)| adapter.default));
        self
    }

    /// Each adapter, with its backend and its place.
    pub(crate) fn each(&self) -> impl Iterator<Item = (Backend, usize, &Adapter)> {
        self.adapters.iter().flatten().map(|(index, adapter)| (self.backend, *index, adapter))
    }

    /// Starts a worker on each adapter.
    pub(crate) fn start(&self, command: &WorkerCommand) -> Vec<DeviceRunner> {
        let start = |(backend, index, adapter): (_, _, &Adapter)| {
            let worker = match Worker::start(command, backend, index) {
                Ok(worker) if *worker.device() == adapter.device => Ok(worker),
                // The list has changed since it was read, and this is not the device that was chosen.
                Ok(other) => Err(format!("The worker started on {}.", other.device().model)),
                Err(error) => Err(error.to_string()),
            };
            DeviceRunner::new(backend, adapter.device.clone(), worker)
        };
        self.each().map(start).collect()
    }

    /// Why the backend has no adapter, if it has none.
    pub(crate) fn absence(&self) -> Option<BackendReport> {
        let why = match self.adapters.as_ref().err()? {
            StartError::Unavailable(why) => why.clone(),
            StartError::Fault(fault) => broken(fault.to_string()),
        };
        Some(BackendReport::new(self.backend, Err(why)))
    }
}

/// Keeps the adapters that any of the names picks.
pub(crate) fn pick(listings: &mut [Adapters], names: &[String]) -> Result<(), UnknownDevice> {
    let all = || listings.iter().flat_map(Adapters::each);
    if let Some(name) = names.iter().find(|name| !all().any(|it| picks(name, it))) {
        let known = all().map(|(backend, at, it)| format!("{backend}:{at} ({})", it.device.model));
        return Err(UnknownDevice { given: name.clone(), known: known.collect() });
    }
    for Adapters { backend, adapters } in listings {
        let picked =
            |it: &(usize, Adapter)| names.iter().any(|name| picks(name, (*backend, it.0, &it.1)));
        adapters.iter_mut().for_each(|all| all.retain(picked));
    }
    Ok(())
}

/// Whether any of the names is not tied to another backend.
pub(crate) fn might_pick(names: &[String], backend: Backend) -> bool {
    let tie = |name: &String| name.trim().to_lowercase().split(':').next()?.parse::<Backend>().ok();
    names.iter().any(|name| tie(name).is_none_or(|tied| tied == backend))
}

/// A name is `all`, a backend, a place such as `cuda:1` or `1`, or a part of a model or a driver.
fn picks(name: &str, (backend, index, adapter): (Backend, usize, &Adapter)) -> bool {
    let name = name.trim().to_lowercase();
    let exact =
        ["all".to_owned(), backend.to_string(), format!("{backend}:{index}"), index.to_string()];
    // A small number is a place. It would be a part of nearly every driver's version.
    let is_part =
        !name.is_empty() && name.parse::<u8>().is_err() && name.parse::<Backend>().is_err();
    let Device { model, driver, .. } = &adapter.device;
    exact.contains(&name)
        || (is_part && [model, driver].iter().any(|text| text.to_lowercase().contains(&name)))
}

pub(crate) fn broken(reason: String) -> Unavailable {
    Unavailable { reason, help: "Check this backend's driver.".to_owned() }
}

/// One line of what can run here.
#[derive(Debug, Clone, serde::Serialize)]
pub struct DeviceReport {
    /// The device, or why it or its whole backend cannot run.
    #[serde(flatten)]
    pub report: BackendReport,
    /// The name that picks this device alone, such as `webgpu:1`.
    pub id: Option<String>,
    /// Whether a run uses it when no device is named.
    pub default: bool,
}

/// Opens every device of every backend, and says what came of it.
pub fn describe_devices(command: &WorkerCommand) -> Vec<DeviceReport> {
    let mut lines = Vec::new();
    for &backend in Backend::ALL {
        let listing = Adapters::of(command, backend);
        let absent = |report| DeviceReport { report, id: None, default: false };
        lines.extend(listing.absence().map(absent));
        for (runner, (_, index, adapter)) in listing.start(command).iter().zip(listing.each()) {
            let id = Some(format!("{backend}:{index}"));
            lines.push(DeviceReport { report: runner.report(), id, default: adapter.default });
        }
    }
    lines
}
