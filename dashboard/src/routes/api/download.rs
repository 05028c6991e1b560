//! A long answer. It is written to a temporary file first, so that it takes no memory, and so that a
//! failure has a status and never passes for a short table.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::response::{IntoResponse, Response};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::routes::failure::Failure;
use crate::routes::state::State;

/// How long a download may stall before its place goes to another.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `write` on a thread of its own, and returns what it gives beside the answer.
pub(super) async fn download<T: Send + 'static>(
    state: &State,
    write: impl AsyncFnOnce(&File) -> Result<T, Failure> + Send + 'static,
) -> Result<(T, Response), Failure> {
    let place = state.exports.clone().acquire_owned().await.ok();
    let written = tokio::task::spawn_blocking(move || {
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let given = Handle::current().block_on(write(&file))?;
        let length = file.stream_position().and_then(|end| file.rewind().map(|()| end));
        let length = [(CONTENT_LENGTH, length.map_err(no_room)?.to_string())];
        Ok((given, (length, stream(file, place)).into_response()))
    });
    written.await.map_err(|error| no_room(error.into()))?
}

fn stream(file: File, place: Option<OwnedSemaphorePermit>) -> Body {
    let (sender, chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let _place = place;
        loop {
            let mut chunk = Vec::new();
            let read = (&file).take(1 << 18).read_to_end(&mut chunk);
            let is_last = !matches!(read, Ok(1..));
            let sent =
                Handle::current().block_on(sender.send_timeout(read.map(|_| chunk), PATIENCE));
            if is_last || sent.is_err() {
                return;
            }
        }
    });
    Body::from_stream(ReceiverStream::new(chunks))
}

fn no_room(error: io::Error) -> Failure {
    let why = format!("The export could not be prepared: {error}");
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)
}
