//! Cleaning up after this process, however it ends.
//!
//! SIGKILL runs no handler, so that falls to a second process, the reaper. It reads from a pipe the
//! list of what would be left behind, and acts on the last list once the system has closed the pipe.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::{GRACE, secrets};

/// Its name among the processes. `killall congruence` must not end it too.
const NAME: &str = "kernel-reaper";

static STATE: Mutex<State> = Mutex::new(State {
    command: None,
    reaper: None,
    leftovers: BTreeMap::new(),
    next: 0,
    exiting: false,
});

struct State {
    command: Option<Command>,
    /// It is started when there is first something to leave behind.
    reaper: Option<Child>,
    leftovers: BTreeMap<u64, Leftover>,
    next: u64,
    exiting: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Leftover {
    Processes(Family),
    /// An absolute path, which need not be UTF-8.
    Path(OsString),
}

/// While this lives, the process has a reaper. Dropping it cleans up whatever is left.
#[derive(Debug)]
pub struct Reaper(());

impl Reaper {
    /// `command` starts a program that calls [`Reaper::serve`].
    pub fn enable(mut command: Command) -> Self {
        command.arg0(NAME).process_group(0).stdin(Stdio::piped());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        STATE.lock().command = Some(command);
        Self(())
    }

    /// Turns this process into the reaper of the one that writes to its standard input.
    pub fn serve() {
        // Linux names a process after its file. Other systems have no such setting.
        let _ = std::fs::write("/proc/self/comm", NAME);
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        let lists = lines.filter_map(|line| serde_json::from_str::<Vec<Leftover>>(&line).ok());
        let (mut families, mut paths) = (Vec::new(), Vec::new());
        for leftover in lists.last().unwrap_or_default() {
            match leftover {
                Leftover::Processes(family) => families.push(family),
                Leftover::Path(path) => paths.push(path),
            }
        }
        families.iter().for_each(Family::kill_descendants);
        for path in paths {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        }
        families.iter().for_each(Family::kill_marked);
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        state.exiting = true;
        let Some(mut reaper) = state.reaper.take() else { return };
        drop(reaper.stdin.take());
        let began = Instant::now();
        while matches!(reaper.try_wait(), Ok(None)) && began.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Something for the reaper to clean up if the process ends before this is dropped.
#[derive(Debug)]
pub struct Cleanup(u64);

impl Cleanup {
    /// A temporary file or folder.
    pub fn of_path(path: &Path) -> io::Result<Self> {
        Self::of(Leftover::Path(std::path::absolute(path)?.into()))
    }

    pub(super) fn of(leftover: Leftover) -> io::Result<Self> {
        let cleanup = {
            let mut state = STATE.lock();
            state.next += 1;
            Self(state.next)
        };
        cleanup.replace(leftover).map(|()| cleanup)
    }

    pub(super) fn replace(&self, leftover: Leftover) -> io::Result<()> {
        let mut state = STATE.lock();
        if state.exiting {
            return Err(io::Error::other("the collector is exiting"));
        }
        state.leftovers.insert(self.0, leftover);
        // A reaper that someone has killed is replaced. If none will start, as when an upgrade has
        // removed the program's file, the work goes on without.
        let _ = state.send().or_else(|_| state.restart());
        Ok(())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        state.leftovers.remove(&self.0);
        let _ = state.send();
    }
}

impl State {
    fn send(&mut self) -> io::Result<()> {
        let pipe = self.reaper.as_mut().and_then(|reaper| reaper.stdin.as_mut());
        let mut line = serde_json::to_vec(&Vec::from_iter(self.leftovers.values()))?;
        line.push(b'\n');
        pipe.ok_or(io::ErrorKind::NotConnected)?.write_all(&line)
    }

    fn restart(&mut self) -> io::Result<()> {
        if let Some(mut dead) = self.reaper.take() {
            dead.kill()?;
            dead.wait()?;
        }
        let command = self.command.as_mut().ok_or(io::ErrorKind::Unsupported)?;
        secrets::withhold_from(command);
        self.reaper = Some(command.spawn()?);
        self.send()
    }
}
