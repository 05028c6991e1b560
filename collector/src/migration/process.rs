//! Running a generator's command to its end, within limits of time, memory and output.

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use congruence_runners::{Supervised, redact, redact_output};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

use crate::Config;
use crate::source::MAX_BYTES;

/// How much of each end of a long stderr goes into a cell.
const STDERR_KEPT: usize = 1_000;

/// How much of each end is searched for secrets before that cut, which could leave a part of one.
const STDERR_SEARCHED: usize = 16 << 10;

/// How long a killed generator's last words are waited for.
const GRACE: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(2);

/// What a command printed, or a clause that says why that cannot be used; and both ends of its stderr.
/// It runs in the config's folder, to which a program with a slash in its name is relative.
pub(super) async fn run(
    program: &Path,
    args: &[String],
    limit: Duration,
    config: &Config,
) -> (Result<Vec<u8>, String>, String) {
    let mut running = match Running::start(program, args, config) {
        Ok(running) => running,
        Err(error) => {
            let why = format!("could not be started, as {}: {error}", program.display());
            return (Err(why), String::new());
        }
    };
    let ended = timeout(limit, running.finish()).await;
    let ended = running.child.memory_overrun().map_or(ended, |overrun| Ok(Err(overrun)));
    running.child.kill();
    let _ = timeout(GRACE, running.stderr.drain()).await;

    let stderr = String::from_utf8_lossy(&running.stderr.printed);
    let stdout = match ended {
        Err(_) => Err(format!("timed out after {} s, and was killed", limit.as_secs())),
        Ok(Err(why)) => Err(why),
        Ok(Ok(status)) if !status.success() => Err(format!("failed ({status})")),
        Ok(Ok(_)) if stderr.lines().any(reports_failure) => {
            Err("reported an error, though it exited with 0".to_owned())
        }
        Ok(Ok(_)) => Ok(redact_output(running.stdout.printed)),
    };
    let stderr = redact(&both_ends(stderr.trim(), STDERR_SEARCHED));
    (stdout, both_ends(&stderr, STDERR_KEPT))
}

/// Prolog reports a goal that raised or failed and then exits with 0, perhaps with half of its
/// kernels printed. Its other warnings, such as of singleton variables, do no harm.
fn reports_failure(line: &str) -> bool {
    let failures = ["Goal (directive) failed", "goal failed", "goal raised exception"];
    line.starts_with("ERROR:")
        || (line.starts_with("Warning:") && failures.iter().any(|words| line.contains(words)))
}

/// A compiler's first words say most, and a traceback's last.
fn both_ends(text: &str, kept: usize) -> String {
    if text.len() <= 2 * kept {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(kept)];
    format!("{start}\n[…]\n{}", &text[text.ceil_char_boundary(text.len() - kept)..])
}

struct Running {
    child: Supervised,
    stdout: Stream,
    stderr: Stream,
}

impl Running {
    fn start(program: &Path, args: &[String], config: &Config) -> io::Result<Self> {
        let is_path = program.parent().is_some_and(|parent| parent != Path::new(""));
        let mut command =
            Command::new(if is_path { config.folder().join(program) } else { program.into() });
        let ((stdout, stdout_end), (stderr, stderr_end)) = (Stream::new()?, Stream::new()?);
        // With no input, an interpreter's prompt ends at once.
        command.args(args).current_dir(config.folder()).stdin(Stdio::null());
        command.stdout(stdout_end).stderr(stderr_end);
        Ok(Self { child: Supervised::spawn(command, config.memory_limit())?, stdout, stderr })
    }

    /// The output is whole only when all that the generator started have closed it.
    async fn finish(&mut self) -> Result<ExitStatus, String> {
        tokio::try_join!(self.stdout.drain(), self.stderr.drain())?;
        loop {
            match self.child.try_wait().map_err(|error| format!("was lost: {error}"))? {
                Some(status) => return Ok(status),
                None => sleep(POLL).await,
            }
        }
    }
}

/// One of its outputs, and what has come through that so far.
struct Stream {
    pipe: Receiver,
    printed: Vec<u8>,
}

impl Stream {
    fn new() -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self { pipe: Receiver::from_owned_fd(reader.into())?, printed: Vec::new() }, writer))
    }

    async fn drain(&mut self) -> Result<(), String> {
        while self.printed.len() <= MAX_BYTES {
            let read = self.pipe.read_buf(&mut self.printed).await;
            if read.map_err(|error| format!("was not heard: {error}"))? == 0 {
                return Ok(());
            }
        }
        Err(format!("printed over the limit of {} MiB, and was killed", MAX_BYTES >> 20))
    }
}
