//! A process that runs users' code: a worker or a generator. It gets none of Congruence's secrets,
//! its memory is limited, and neither it nor what it starts outlives the collector.

mod family;
pub(crate) mod memory;
pub(crate) mod reaper;
pub(crate) mod secrets;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use self::family::Family;
use self::memory::{MemoryLimit, MemoryWatch};
use self::reaper::{Cleanup, Leftover};

/// How long a kill is waited for. A process that is stuck inside a driver can outlive SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// A running child. Dropping it kills it, and whatever it started.
#[derive(Debug)]
pub struct Supervised {
    /// Until it has been killed. After that, its number may be a stranger's.
    child: Option<Child>,
    family: Family,
    memory: Arc<MemoryWatch>,
    cleanup: Option<Cleanup>,
}

impl Supervised {
    /// Starts a command in a process group of its own. Ctrl-C goes to the terminal's group, and a
    /// worker that died of it would be recorded as a kernel's crash.
    pub fn spawn(mut command: Command, limit: MemoryLimit) -> io::Result<Self> {
        secrets::withhold_from(&mut command);
        let mut family = Family::marking(&mut command);
        // The reaper learns the mark first, so there is no moment at which the child is unknown to it.
        let cleanup = Cleanup::of(Leftover::Processes(family.clone()))?;
        let child = command.process_group(0).spawn()?;
        family.group = Some(child.id());
        let memory = MemoryWatch::start(family.clone(), limit);
        let started = Self { child: Some(child), family, memory, cleanup: Some(cleanup) };
        if let Some(cleanup) = &started.cleanup {
            cleanup.replace(Leftover::Processes(started.family.clone()))?;
        }
        Ok(started)
    }

    /// How it ended, if it has ended by itself.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.as_mut().map_or(Ok(None), Child::try_wait)
    }

    /// A clause that says that it has gone over its memory limit, if it has by now.
    pub fn memory_overrun(&self) -> Option<String> {
        self.memory.overrun()
    }

    /// Kills it and whatever it started. One that has exited with 0 may have meant to leave a
    /// daemon, such as a build server, so only its own process group is killed.
    pub fn kill(&mut self) {
        self.memory.stop();
        let Some(mut child) = self.child.take() else { return };
        if child.try_wait().is_ok_and(|ended| ended.is_some_and(|status| status.success())) {
            self.family.kill_group();
        } else {
            self.family.kill_descendants();
            let (family, (sender, done)) = (self.family.clone(), mpsc::channel());
            std::thread::spawn(move || {
                family.kill_marked();
                sender.send(child.wait())
            });
            let _ = done.recv_timeout(GRACE);
        }
        self.cleanup = None;
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.kill();
    }
}
