//! The process's allocator.

/// glibc's hands large buffers back at once, and a sweep would spend a third of its time on faulting
/// them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` in mimalloc.h, which the bindings do not name. It is 1,000 ms by default.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Hands freed memory back promptly, which takes a sixth off a server's peak. Call it before any
/// thread is started.
pub fn keep_little() {
    // SAFETY: it writes one entry of mimalloc's table of options, which no other thread is reading yet.
    #[allow(unsafe_code)]
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY, 10);
    }
}
