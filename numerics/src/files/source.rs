//! The bytes of a file or a pipe.

use std::fs::{self, File, FileType};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use memmap2::{Mmap, MmapOptions};

use super::error::{Refusal, Result};

/// A pipe cannot seek, so all of it is held in memory.
const MAX_PIPE_BYTES: u64 = 1 << 30;
/// Fewer bytes are read in a few milliseconds.
const LEAST_MAPPED: u64 = 1 << 22;
const WAIT_FOR_WRITER: Duration = Duration::from_secs(5);

pub(super) trait Bytes: Read + Seek + Send {}
impl<T: Read + Seek + Send> Bytes for T {}

/// Seekable bytes of a known length, which is not zero.
pub(super) struct Source {
    pub bytes: Box<dyn Bytes>,
    pub length: u64,
    /// Unless it is a pipe.
    file: Option<File>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)?;
        let source = if metadata.is_file() {
            let file = File::open(path)?;
            let bytes = Box::new(BufReader::new(file.try_clone()?));
            Self { bytes, length: metadata.len(), file: Some(file) }
        } else if metadata.is_dir() {
            return Err(Refusal::new("is a folder", "name a tensor file in it"));
        } else if is_pipe(metadata.file_type()) {
            let bytes = drain(path)?;
            let length = bytes.len() as u64;
            Self { bytes: Box::new(Cursor::new(bytes)), length, file: None }
        } else {
            return Err(Refusal::new("is a device or a socket", "save the tensor to a file"));
        };
        if source.length == 0 {
            return Err(Refusal::new("is empty", "check that the writer ran and closed the file"));
        }
        Ok(source)
    }

    /// Exactly `length` bytes from `start`.
    pub fn bytes_at(&mut self, start: u64, length: u64) -> Result<Vec<u8>> {
        self.bytes.seek(SeekFrom::Start(start))?;
        take(&mut self.bytes, length)
    }

    /// The same bytes in place, if they are many, the file holds them, and the system allows it.
    pub fn map(&self, start: u64, length: u64) -> Option<Mmap> {
        let file = self.file.as_ref().filter(|_| length >= LEAST_MAPPED)?;
        (start.checked_add(length)? <= file.metadata().ok()?.len()).then_some(())?;
        let mut options = MmapOptions::new();
        options.offset(start).len(usize::try_from(length).ok()?);
        // SAFETY: the range is inside the file, and any bits are a valid element. Whoever sets
        // `FileCheck::mapped` takes on the bus error of a cut, and `FileCheck::run` discards all that
        // was worked out from a file that another process has written.
        #[allow(unsafe_code)]
        unsafe { options.map(file) }.ok()
    }

    /// All of it as text: UTF-8, or what a byte-order mark says.
    pub fn text(mut self, limit: u64) -> Result<String> {
        if self.length > limit {
            return Err(Refusal::new(
                format!("is {} bytes of text, over the limit of {} MiB", self.length, limit >> 20),
                "save it as .npy, .safetensors or raw bytes",
            ));
        }
        Ok(encoding_rs::UTF_8.decode(&self.bytes_at(0, self.length)?).0.into_owned())
    }
}

/// Exactly `length` bytes. The buffer grows as they arrive, so a false length costs no memory.
pub(super) fn take(from: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if from.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(bytes)
}

#[cfg(unix)]
fn is_pipe(file_type: FileType) -> bool {
    std::os::unix::fs::FileTypeExt::is_fifo(&file_type)
}

#[cfg(not(unix))]
fn is_pipe(_: FileType) -> bool {
    false
}

fn drain(path: &Path) -> Result<Vec<u8>> {
    const HELP: &str = "save the tensor to a file";
    // Opening a named pipe blocks until it has a writer, and only a thread can be walked away from.
    let (sender, opened) = mpsc::channel();
    let path = path.to_owned();
    thread::Builder::new().spawn(move || drop(sender.send(File::open(path))))?;
    let Ok(pipe) = opened.recv_timeout(WAIT_FOR_WRITER) else {
        return Err(Refusal::new("is a pipe that nothing writes to", HELP));
    };
    let mut bytes = Vec::new();
    if pipe?.take(MAX_PIPE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PIPE_BYTES {
        let limit = MAX_PIPE_BYTES >> 30;
        return Err(Refusal::new(format!("is a pipe of more than {limit} GiB"), HELP));
    }
    Ok(bytes)
}
