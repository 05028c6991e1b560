//! The collector's end of the socket to a worker.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// A socket on which one whole exchange has a deadline, however slowly its bytes trickle.
pub(super) struct Channel<'a> {
    socket: &'a UnixStream,
    began: Instant,
    limit: Duration,
}

impl<'a> Channel<'a> {
    pub(super) fn new(socket: &'a UnixStream, limit: Duration) -> Self {
        Self { socket, began: Instant::now(), limit }
    }

    fn time_left(&self) -> io::Result<Option<Duration>> {
        match self.limit.saturating_sub(self.began.elapsed()) {
            Duration::ZERO => Err(io::ErrorKind::TimedOut.into()),
            left => Ok(Some(left)),
        }
    }
}

impl Read for Channel<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // macOS refuses the option once the worker has gone, and then the read cannot block.
        let _ = self.socket.set_read_timeout(self.time_left()?);
        self.socket.read(bytes)
    }
}

impl Write for Channel<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.socket.set_write_timeout(self.time_left()?);
        // The kernel applies the time-out to each wait within a write, so keep writes short.
        self.socket.write(&bytes[..bytes.len().min(1 << 16)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
