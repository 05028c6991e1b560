//! The export and the checkpoint, as the verbs of those names give them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{self, Query};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use congruence_ledger::{ExportFilter, ExportFormat, Ledger};
use congruence_schema::{TypedTime, UnknownName};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::failure::{Failure, JsonFailure};
use crate::state::State;

/// How long a download may stall before its place goes to another.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn checkpoint(state: extract::State<State>) -> Result<String, JsonFailure> {
    let unsigned = || Failure::not_found("The ledger is of an older format, and not signed.");
    Ok(state.ledger.checkpoint().await?.ok_or_else(unsigned)?.0.note)
}

/// It is written to a temporary file first, so that a failure has a status and never passes for a
/// short table.
pub(crate) async fn export(
    state: extract::State<State>,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, JsonFailure> {
    let (format, filter) = choices(&query, &state.ledger).await?;
    let (place, ledger) = (state.exports.clone().acquire_owned().await.ok(), state.ledger.clone());
    let written = tokio::task::spawn_blocking(move || {
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let left_out =
            Handle::current().block_on(ledger.export(format, &filter, BufWriter::new(&file)))?;
        let length = file.stream_position().and_then(|end| file.rewind().map(|()| end));
        Ok::<_, Failure>((length.map_err(no_room)?, left_out, stream(file, place)))
    });
    let (length, left_out, body) = written.await.map_err(|error| no_room(error.into()))??;
    let (media_type, name) = format.download();
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_LENGTH, length.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (HeaderName::from_static("congruence-left-out"), serde_json::json!(left_out).to_string()),
    ];
    Ok((headers, body).into_response())
}

async fn choices(
    query: &[(String, String)],
    ledger: &Ledger,
) -> Result<(ExportFormat, ExportFilter), Failure> {
    let (mut format, mut runs, mut ops, mut span) =
        (ExportFormat::Audit, vec![], vec![], [None; 2]);
    for (name, value) in query {
        let time = || {
            value.parse::<TypedTime>().map_err(|why| Failure::bad_request(format!("{name}: {why}")))
        };
        match name.as_str() {
            "format" => format = value.parse().map_err(Failure::bad_request)?,
            "run" => runs.extend(value.split(',').map(str::to_owned)),
            "op" => ops.extend(value.split(',').map(str::to_owned)),
            "from" => span[0] = Some(time()?),
            "to" => span[1] = Some(time()?),
            _ => {
                let known = ["format", "run", "op", "from", "to"];
                return Err(Failure::bad_request(UnknownName::new("parameter", name, known)));
            }
        }
    }
    Ok((format, ledger.export_filter(&runs, &ops, span).await?))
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
    Failure::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("The export could not be prepared: {error}"),
    )
}
