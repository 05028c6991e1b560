//! Where one run's time goes.

use std::time::{Duration, Instant};

use congruence_schema::Clock;
use serde::{Deserialize, Serialize};

/// The parts of one run, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    /// In compiling or loading the kernel, which is next to nothing once it is cached.
    #[serde(default)]
    pub compile_ns: u64,
    /// In copying tensors to the device and back.
    #[serde(default)]
    pub transfer_ns: u64,
    /// In the kernel.
    pub kernel_ns: u64,
    /// What timed the kernel.
    pub clock: Clock,
}

impl Spent {
    /// A call on the host, which needs no compiling and no copies.
    pub fn on_host(took: Duration) -> Self {
        Self { compile_ns: 0, transfer_ns: 0, kernel_ns: nanoseconds(took), clock: Clock::Host }
    }
}

/// Each of its marks charges the time since the one before.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    /// Whether to use the device's timer. A run that is only judged has no need of one.
    pub wants_device_time: bool,
    pub spent: Spent,
    mark: Instant,
}

impl Stopwatch {
    pub(crate) fn start(wants_device_time: bool) -> Self {
        Self { wants_device_time, spent: Spent::on_host(Duration::ZERO), mark: Instant::now() }
    }

    pub(crate) fn compiled(&mut self) {
        self.spent.compile_ns += self.lap();
    }

    pub(crate) fn transferred(&mut self) {
        self.spent.transfer_ns += self.lap();
    }

    pub(crate) fn ran(&mut self) {
        self.spent.kernel_ns += self.lap();
    }

    /// Adds what one pass took.
    pub(crate) fn include(&mut self, pass: Spent) {
        let spent = &mut self.spent;
        spent.compile_ns += pass.compile_ns;
        spent.transfer_ns += pass.transfer_ns;
        (spent.kernel_ns, spent.clock) = (spent.kernel_ns + pass.kernel_ns, pass.clock);
    }

    /// The device's own figure replaces the host's, unless its timer did not advance.
    pub(crate) fn device_says(&mut self, nanoseconds: f64) {
        if nanoseconds >= 1.0 {
            (self.spent.kernel_ns, self.spent.clock) = (nanoseconds as u64, Clock::Device);
        }
    }

    fn lap(&mut self) -> u64 {
        let before = std::mem::replace(&mut self.mark, Instant::now());
        nanoseconds(self.mark - before)
    }
}

fn nanoseconds(took: Duration) -> u64 {
    took.as_nanos().try_into().unwrap_or(u64::MAX)
}
