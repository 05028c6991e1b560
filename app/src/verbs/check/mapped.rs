//! A check on mapped files, which another process may cut short or write meanwhile.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use congruence_numerics::{FileCheck, FilesChecked};

use crate::output::{self, COULD_NOT};

/// What a bus error prints. It is made beforehand, since a signal's handler cannot allocate.
static MESSAGE: OnceLock<String> = OnceLock::new();
static IS_ENDING: AtomicBool = AtomicBool::new(false);

static PANIC: Mutex<String> = Mutex::new(String::new());

pub fn run(mut check: FileCheck) -> anyhow::Result<FilesChecked> {
    check.mapped = true;
    let paths = [&check.reference, &check.candidate].into_iter().chain(&check.rerun);
    let paths = Vec::from_iter(paths.map(|path| path.display().to_string())).join(" or ");
    end_on_bus_error(format!(
        "error: {} was cut short, or its disk failed, while it was read\n\
         help: wait until its writer has finished, and check again\n",
        paths.replace(char::is_control, "\u{fffd}")
    ));

    // The check reports a file that changed in place of any panic which that caused.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|info| drop(PANIC.lock().map(|mut it| *it = info.to_string()))));
    let result = panic::catch_unwind(AssertUnwindSafe(|| check.run()));
    panic::set_hook(hook);
    match result {
        Ok(result) => Ok(result?),
        Err(payload) => {
            output::note(PANIC.lock().map(|it| it.clone()).unwrap_or_default());
            panic::resume_unwind(payload)
        }
    }
}

fn end_on_bus_error(message: String) {
    MESSAGE.get_or_init(|| message);
    // SAFETY: the handler uses only atomics and calls that are safe in one, and it never returns.
    #[allow(unsafe_code)]
    unsafe {
        libc::signal(libc::SIGBUS, on_bus_error as extern "C" fn(_) as libc::sighandler_t);
    }
}

extern "C" fn on_bus_error(_: libc::c_int) {
    let message = MESSAGE.get().map_or("", String::as_str);
    // Every thread that reads the file faults, and only the first may speak.
    let is_first = !IS_ENDING.swap(true, Ordering::SeqCst);
    // SAFETY: `write`, `_exit` and `pause` are async-signal-safe, and the message is never freed.
    #[allow(unsafe_code)]
    unsafe {
        if is_first {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(COULD_NOT.into());
        }
        loop {
            libc::pause();
        }
    }
}
