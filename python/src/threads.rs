//! Where the work runs: off the interpreter's lock, and in a forked child on threads of its own.

use std::sync::OnceLock;

use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;

static IMPORTED_BY: OnceLock<u32> = OnceLock::new();

pub fn note_this_process() {
    IMPORTED_BY.get_or_init(std::process::id);
}

/// A fork copies the global pool without its threads, and work that is given to it never ends.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| match IMPORTED_BY.get() == Some(&std::process::id()) {
        true => Ok(work()),
        false => Ok(ThreadPoolBuilder::new().build().map_err(std::io::Error::other)?.install(work)),
    })
}
