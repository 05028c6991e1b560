//! Finding and killing a child and every process that it started.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, RefreshKind, System, UpdateKind};

/// The variable that holds a process's marks: several, if a generator runs a collector of its own.
const MARKS: &str = "CONGRUENCE_PARENTS";

/// How often the search is repeated for processes that were started while it went on.
const SEARCHES: usize = 8;

/// A child and its descendants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Family {
    /// A random word in their environment. It finds one that has left the group and lost its parent.
    mark: String,
    /// The child's id, which is also that of its process group.
    pub group: Option<u32>,
}

impl Family {
    /// The family that a command will start.
    pub(super) fn marking(command: &mut Command) -> Self {
        let mark = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        let inherited = std::env::var(MARKS).unwrap_or_default();
        command.env(MARKS, format!("{inherited} {mark}").trim());
        Self { mark, group: None }
    }

    /// The processes of the group, and all their descendants.
    pub(super) fn members(&self) -> BTreeSet<u32> {
        let Some(group) = self.group.and_then(pid) else { return BTreeSet::new() };
        let Some(system) = processes(ProcessRefreshKind::nothing()) else {
            return self.group.into_iter().collect();
        };
        let in_group = |id: &u32| pid(*id).is_some_and(|it| group_of(it) == group.as_raw_pid());
        let all = system.processes();
        let mut members: BTreeSet<u32> =
            all.keys().map(|it| it.as_u32()).filter(in_group).collect();
        loop {
            let known = members.len();
            for (id, process) in all {
                if process.parent().is_some_and(|parent| members.contains(&parent.as_u32())) {
                    members.insert(id.as_u32());
                }
            }
            if members.len() == known {
                return members;
            }
        }
    }

    pub(super) fn kill_group(&self) {
        if let Some(group) = self.group.and_then(pid) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    pub(super) fn kill_descendants(&self) {
        // A kill cuts the links to parents, so those are followed first.
        let members = self.members();
        self.kill_group();
        members.into_iter().for_each(kill);
    }

    /// This can block: reading an environment waits for a process that is stuck inside a driver.
    pub(super) fn kill_marked(&self) {
        let has_mark = |variable: &OsString| {
            let marks = variable.to_str().and_then(|it| it.strip_prefix(MARKS)?.strip_prefix('='));
            marks.is_some_and(|marks| marks.split_whitespace().any(|it| it == self.mark))
        };
        let mut killed = BTreeSet::new();
        for _ in 0..SEARCHES {
            let with_variables = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
            let (Some(system), known) = (processes(with_variables), killed.len()) else { return };
            for (id, process) in system.processes() {
                if process.environ().iter().any(has_mark) && killed.insert(id.as_u32()) {
                    kill(id.as_u32());
                }
            }
            if killed.len() == known {
                return;
            }
        }
    }
}

fn processes(facts: ProcessRefreshKind) -> Option<System> {
    System::new_with_specifics(RefreshKind::nothing().with_processes(facts.without_tasks())).ok()
}

/// To `kill`, the group 1 means every process.
fn pid(id: u32) -> Option<Pid> {
    i32::try_from(id).ok().filter(|&id| id > 1).and_then(Pid::from_raw)
}

/// It is -1 for a process that has gone, and 0 for a thread of the kernel. rustix's own `getpgid`
/// takes every answer to be positive.
fn group_of(process: Pid) -> i32 {
    // SAFETY: the call takes a number and returns one, and touches no memory of this process.
    #[allow(unsafe_code)]
    unsafe {
        libc::getpgid(process.as_raw_pid())
    }
}

fn kill(id: u32) {
    if let Some(process) = pid(id) {
        let _ = kill_process(process, Signal::KILL);
    }
}
