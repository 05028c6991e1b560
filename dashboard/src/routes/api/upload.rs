//! The body of a request, within limits of size and time.

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use congruence_schema::{grouped, without_bom};
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;
use tokio::time::timeout;
use tokio_stream::{Stream, StreamExt};

use crate::routes::failure::Failure;

/// How long a sender may pause.
const PATIENCE: Duration = Duration::from_secs(30);

/// The most of a waiting request that is kept in memory.
const HELD: usize = 256 << 10;

pub(super) async fn read(request: Request, limit: usize) -> Result<Vec<u8>, Failure> {
    read_into(Vec::new(), request, limit).await
}

/// For a request that may have to wait behind a hundred others. A long one waits in a temporary file.
pub(super) async fn spool(request: Request, limit: usize) -> Result<SpooledTempFile, Failure> {
    read_into(SpooledTempFile::new(HELD), request, limit).await
}

pub(super) fn unspool(mut body: SpooledTempFile) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::with_capacity(body.stream_position().map_err(no_room)? as usize);
    body.rewind().and_then(|()| body.read_to_end(&mut bytes)).map_err(no_room)?;
    Ok(bytes)
}

fn no_room(error: io::Error) -> Failure {
    let why = format!("the request could not be kept in a temporary file: {error}");
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)
}

async fn read_into<W: Write>(mut body: W, request: Request, limit: usize) -> Result<W, Failure> {
    let stated =
        request.headers().get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    let (mut chunks, mut length) = (request.into_body().into_data_stream(), 0);
    while stated.unwrap_or(length) <= limit {
        match timeout(PATIENCE, chunks.next()).await {
            Ok(Some(Ok(chunk))) => {
                length += chunk.len();
                if let Err(error) = body.write_all(&chunk) {
                    drain(chunks);
                    return Err(no_room(error));
                }
            }
            Ok(Some(Err(error))) => {
                return Err(Failure::bad_request(format!("the request was cut short: {error}")));
            }
            Ok(None) => return Ok(body),
            Err(_) => return Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "the request stalled")),
        }
    }
    drain(chunks);
    let why = format!("the request is over the limit of {} bytes", grouped(limit as u64));
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, why))
}

/// `what` is a noun with its article.
pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, Failure> {
    serde_json::from_slice(str::from_utf8(bytes).map_or(bytes, |it| without_bom(it).as_bytes()))
        .map_err(|error| {
            let kind = if error.is_data() { what } else { "JSON" };
            Failure::bad_request(format!("the request is not {kind}: {:.300}", error.to_string()))
        })
}

/// Reads a refused request's body for a while. Closing the connection on it would reset it, and the
/// sender would never see why.
pub(crate) fn discard(body: Body) {
    drain(body.into_data_stream());
}

fn drain(mut chunks: impl Stream<Item: Send> + Send + Unpin + 'static) {
    tokio::spawn(timeout(PATIENCE, async move { while chunks.next().await.is_some() {} }));
}
