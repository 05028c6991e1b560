//! Keeps CPU-heavy futures, such as unpacking many cells, off the threads that answer requests.

use tokio::runtime::Handle;

/// Runs it on a thread of its own. It starts at once, and ends even if nobody waits for it.
pub(crate) fn on_own_thread<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    let runtime = Handle::current();
    let thread = tokio::task::spawn_blocking(move || runtime.block_on(work));
    async { thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
}
