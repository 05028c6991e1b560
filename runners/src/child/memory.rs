//! A limit on the resident memory of a child and its descendants.
//!
//! It is enforced by looking. Linux ignores `RLIMIT_RSS`, a cgroup needs privileges, and a limit on
//! address space breaks CUDA, which reserves far more than it uses.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::family::Family;

/// The time between two readings of the known processes.
const POLL: Duration = Duration::from_millis(20);

/// The least time between two searches for new ones.
const SEARCH: Duration = Duration::from_millis(100);

const MIB: u64 = 1 << 20;

/// The most resident memory that a worker or a generator may have, with all that it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryLimit(u64);

/// Half of the host's memory, or of the container's if that is less.
impl Default for MemoryLimit {
    fn default() -> Self {
        static AVAILABLE: LazyLock<Option<u64>> = LazyLock::new(|| {
            let mut system = system_with(&[Pid::from_u32(std::process::id())])?;
            system.refresh_memory();
            let own = system.processes().values().filter_map(|it| it.cgroup_limits());
            let totals = own.map(|it| it.total_memory).chain([system.total_memory()]);
            totals.filter(|&bytes| bytes > 0).min()
        });
        Self(AVAILABLE.map_or(u64::MAX, |bytes| bytes / 2 / MIB * MIB))
    }
}

impl FromStr for MemoryLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid =
            "a memory limit is at least 1 MiB, and is written like \"512 MiB\" or \"8 GiB\"";
        let text = text.trim().to_ascii_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale = match unit {
            "" | "b" => 1_u64,
            "k" | "ki" | "kib" => 1 << 10,
            "m" | "mi" | "mib" => 1 << 20,
            "g" | "gi" | "gib" => 1 << 30,
            "t" | "ti" | "tib" => 1 << 40,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            _ => return Err(invalid),
        };
        let number: f64 = number.trim().parse().map_err(|_| invalid)?;
        let bytes = (number * scale as f64) as u64;
        if bytes < MIB { Err(invalid) } else { Ok(Self(bytes)) }
    }
}

/// From text with a unit, or from a number of bytes.
impl<'de> Deserialize<'de> for MemoryLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(deserializer)?;
        written.as_str().unwrap_or(&written.to_string()).parse().map_err(de::Error::custom)
    }
}

impl std::fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 / MIB {
            mib if mib.is_multiple_of(1024) => write!(f, "{} GiB", mib / 1024),
            mib => write!(f, "{mib} MiB"),
        }
    }
}

/// Kills a family that goes over its limit.
#[derive(Debug)]
pub(super) struct MemoryWatch {
    family: Family,
    limit: MemoryLimit,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    members: BTreeSet<u32>,
    exceeded: bool,
    stopped: bool,
}

impl MemoryWatch {
    pub(super) fn start(family: Family, limit: MemoryLimit) -> Arc<Self> {
        let seen = Seen { members: family.group.into_iter().collect(), ..Seen::default() };
        let watch = Arc::new(Self { family, limit, seen: Mutex::new(seen) });
        let watching = watch.clone();
        std::thread::spawn(move || watching.poll());
        watch
    }

    fn poll(&self) {
        let mut next_search = Instant::now() + SEARCH;
        loop {
            std::thread::sleep(POLL);
            let now = Instant::now();
            if now >= next_search {
                let members = self.family.members();
                self.seen.lock().members = members;
                // A search reads every process of the host, and may take a fiftieth of one core.
                next_search = now + SEARCH.max(50 * now.elapsed());
            }
            if self.overrun().is_some() || self.seen.lock().stopped {
                return;
            }
        }
    }

    /// Takes a reading. The clause says that the limit was exceeded, now or earlier.
    pub(super) fn overrun(&self) -> Option<String> {
        let (mut seen, MemoryLimit(limit)) = (self.seen.lock(), self.limit);
        // The second reading is of today's members: an id may have passed to a stranger.
        if !(seen.stopped || seen.exceeded)
            && exceeds(&seen.members, limit)
            && exceeds(&self.family.members(), limit)
        {
            seen.exceeded = true;
            self.family.kill_descendants();
        }
        seen.exceeded.then(|| {
            format!(
                "went over the memory limit of {}, which `memory_limit` under [collector] sets, \
                 and was killed",
                self.limit
            )
        })
    }

    pub(super) fn stop(&self) {
        self.seen.lock().stopped = true;
    }
}

fn exceeds(members: &BTreeSet<u32>, limit: u64) -> bool {
    if !cfg!(target_os = "linux") {
        let system = system_with(&Vec::from_iter(members.iter().copied().map(Pid::from_u32)));
        let processes = system.iter().flat_map(|it| it.processes().values());
        return processes.map(|it| it.memory()).sum::<u64>() > limit;
    }
    let read = |id: &u32, file| std::fs::read_to_string(format!("/proc/{id}/{file}")).ok();
    let statuses = Vec::from_iter(members.iter().filter_map(|id| Some((id, read(id, "status")?))));
    // The peak shows a spike that fell between two readings.
    if statuses.iter().any(|(_, status)| bytes(status, "VmHWM:") > Some(limit)) {
        return true;
    }
    // Forked processes share pages. `Pss` counts each once, and is slow to read.
    let resident = |(_, status): &(_, String)| bytes(status, "VmRSS:");
    let share = |it: &(&u32, _)| bytes(&read(it.0, "smaps_rollup")?, "Pss:");
    statuses.iter().filter_map(resident).sum::<u64>() > limit
        && statuses.iter().filter_map(|it| share(it).or(resident(it))).sum::<u64>() > limit
}

/// Reads a line such as `VmRSS:  1024 kB`.
fn bytes(text: &str, field: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(field))?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn system_with(processes: &[Pid]) -> Option<System> {
    let mut system = System::new().ok()?;
    let memory = ProcessRefreshKind::nothing().with_memory().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(processes), true, memory);
    Some(system)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_in_binary_or_decimal_units() {
        let read = |text: &str| text.parse().ok().map(|MemoryLimit(bytes)| bytes);
        assert_eq!(read("1.5 GiB"), Some(1_610_612_736));
        assert_eq!(read("512M"), Some(536_870_912));
        assert_eq!(read(" 2gb"), Some(2_000_000_000));
        for text in ["", "512", "-1 GiB", "GiB", "nan", "inf", "1e9", "8 gigs", "8 GiB é"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn the_default_limit_leaves_the_host_half_of_its_memory() {
        let mut system = System::new().unwrap();
        system.refresh_memory();
        assert!((MIB..=system.total_memory() / 2).contains(&MemoryLimit::default().0));
    }
}
