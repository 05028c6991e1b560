//! Running a generator's command to its end, within limits of time, memory and output.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use congruence_runners::{MemoryLimit, Supervised, redact, redact_output};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::source::MAX_BYTES;

/// How much of each end of a long stderr goes into a cell.
const STDERR_KEPT: usize = 1_000;

/// How much of each end is searched for secrets before that cut, which could leave a part of one.
const STDERR_SEARCHED: usize = 16 << 10;

/// How long a killed generator's last words are waited for.
const GRACE: Duration = Duration::from_secs(1);

const POLL: Duration = Duration::from_millis(2);

/// What came of a command.
pub(super) struct Finished {
    /// What it printed, or a clause that says why that cannot be used.
    pub stdout: Result<Vec<u8>, String>,
    /// Both ends of its stderr.
    pub stderr: String,
}

/// It runs in `folder`, to which a program with a slash in its name is relative.
pub(super) async fn run(
    program: &Path,
    args: &[String],
    folder: &Path,
    limit: Duration,
    memory_limit: MemoryLimit,
) -> Finished {
    let mut running = match Running::start(program, args, folder, memory_limit) {
        Ok(running) => running,
        Err(error) => {
            let why = format!("could not be started, as {}: {error}", program.display());
            return Finished { stdout: Err(why), stderr: String::new() };
        }
    };
    let ended = timeout(limit, running.finish()).await;
    let ended = running.child.memory_overrun().map_or(ended, |overrun| Ok(Err(overrun)));
    running.child.kill();
    let _ = timeout(GRACE, running.drain()).await;

    let [stdout, stderr] = std::mem::take(&mut running.printed);
    let stderr = String::from_utf8_lossy(&stderr);
    let stdout = match ended {
        Err(_) => Err(format!("timed out after {} s, and was killed", limit.as_secs())),
        Ok(Err(why)) => Err(why),
        Ok(Ok(status)) if !status.success() => Err(format!("failed ({status})")),
        Ok(Ok(_)) if stderr.lines().any(reports_failure) => {
            Err("reported an error, though it exited with 0".to_owned())
        }
        Ok(Ok(_)) => Ok(redact_output(stdout)),
    };
    let stderr = redact(&both_ends(stderr.trim(), STDERR_SEARCHED));
    Finished { stdout, stderr: both_ends(&stderr, STDERR_KEPT) }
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
    /// What was read from stdout (0) or stderr (1).
    chunks: mpsc::Receiver<(usize, io::Result<Vec<u8>>)>,
    printed: [Vec<u8>; 2],
}

impl Running {
    fn start(
        program: &Path,
        args: &[String],
        folder: &Path,
        limit: MemoryLimit,
    ) -> io::Result<Self> {
        let is_path = program.parent().is_some_and(|parent| parent != Path::new(""));
        let mut command = Command::new(if is_path { folder.join(program) } else { program.into() });
        let (sender, chunks) = mpsc::channel(16);
        let pipe = |stream: usize| {
            let ((mut reader, writer), sender) = (io::pipe()?, sender.clone());
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                loop {
                    let chunk = match reader.read(&mut buffer) {
                        Ok(0) => break,
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        read => read.map(|length| buffer[..length].to_vec()),
                    };
                    if sender.blocking_send((stream, chunk)).is_err() {
                        break;
                    }
                }
            });
            io::Result::Ok(writer)
        };
        // With no input, an interpreter's prompt ends at once.
        command.args(args).current_dir(folder).stdin(Stdio::null());
        command.stdout(pipe(0)?).stderr(pipe(1)?);
        Ok(Self { child: Supervised::spawn(command, limit)?, chunks, printed: Default::default() })
    }

    /// The output is whole only when all that the generator started have closed it.
    async fn finish(&mut self) -> Result<ExitStatus, String> {
        self.drain().await?;
        loop {
            if let Some(status) =
                self.child.try_wait().map_err(|error| format!("was lost: {error}"))?
            {
                return Ok(status);
            }
            sleep(POLL).await;
        }
    }

    async fn drain(&mut self) -> Result<(), String> {
        while let Some((stream, chunk)) = self.chunks.recv().await {
            self.printed[stream].extend(chunk.map_err(|error| format!("was not heard: {error}"))?);
            if self.printed[stream].len() > MAX_BYTES {
                let limit = MAX_BYTES >> 20;
                return Err(format!("printed over the limit of {limit} MiB, and was killed"));
            }
        }
        Ok(())
    }
}
