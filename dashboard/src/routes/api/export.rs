//! The export and the checkpoint, as the verbs of those names give them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Query;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use congruence_ledger::{ExportFilter, ExportFormat};
use congruence_numerics::Op;
use congruence_schema::{Id, RecordedCell, TypedTime, UnknownName};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::model::selection::{Selection, choosers, is_chooser};
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::{Parameters, State};

/// How long a download may stall before its place goes to another.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn checkpoint(state: State) -> Result<String, JsonFailure> {
    let unsigned = || Failure::not_found("The ledger is of an older format, and not signed.");
    Ok(state.ledger.checkpoint().await?.ok_or_else(unsigned)?.0.note)
}

/// It is written to a temporary file first, so that a failure has a status and never passes for a
/// short table.
pub async fn export(state: State, Query(query): Parameters) -> Result<Response, JsonFailure> {
    let (format, filter) = choices(&query, &state).await?;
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
    state: &State,
) -> Result<(ExportFormat, ExportFilter), Failure> {
    let (mut keys, mut chosen) = (BTreeSet::new(), Vec::new());
    let (mut format, mut runs, mut ops, mut span) =
        (ExportFormat::Audit, vec![], vec![], [None; 2]);
    for (name, value) in query {
        let wrong = |why: &dyn Display| Failure::bad_request(format!("{name}: {why}"));
        let time = || value.parse::<TypedTime>().map_err(|why| wrong(&why));
        match name.as_str() {
            "format" => format = value.parse()?,
            "run" => runs.extend(value.split(',').map(str::to_owned)),
            "op" if value.contains(',') && state.current().await?.check_op(value).is_ok() => {
                ops.push(value.clone())
            }
            "op" => ops.extend(value.split(',').map(str::to_owned)),
            "from" => span[0] = Some(time()?),
            "to" => span[1] = Some(time()?),
            "key" => keys.extend([value.parse::<Id>().map_err(|why| wrong(&why))?]),
            _ if is_chooser(name) => chosen.push((name.clone(), value.clone())),
            _ => return Err(UnknownName::new("parameter", name, parameters()).into()),
        }
    }
    let mut filter = state.ledger.export_filter(&runs, &ops, Op::names(), span).await?;
    filter.keys =
        if chosen.is_empty() { keys } else { keys_of(&chosen, &keys, &filter, state).await? };
    Ok((format, filter))
}

pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    ["format", "run", "key", "from", "to"].into_iter().chain(choosers())
}

/// The keys of the cells that a page shows for these parameters: among the filter's runs, or else
/// among the current cells. An empty list would admit every key, so it is refused.
async fn keys_of(
    chosen: &[(String, String)],
    among: &BTreeSet<Id>,
    filter: &ExportFilter,
    state: &State,
) -> Result<BTreeSet<Id>, Failure> {
    let (live, mut of_runs) = (state.live().await?, Vec::new());
    for &id in &filter.runs {
        if let Some(run) = state.ledger.run(id).await? {
            of_runs.extend(state.ledger.cells_of(&run).await?);
        }
    }
    let cells = if filter.runs.is_empty() { live.cells() } else { &of_runs };
    let is_wanted = |it: &&RecordedCell| {
        let has_op = |op: &String| it.cell.finding.op() == Some(op);
        (filter.ops.is_empty() || filter.ops.iter().any(has_op))
            && (among.is_empty() || among.contains(&it.key))
    };
    let admitted = Selection::parse(chosen, cells)?.among(cells.iter().filter(is_wanted), &live);
    let keys: BTreeSet<Id> = admitted.iter().map(|it| it.key).collect();
    match keys.len() {
        0 => Err(Failure::bad_request("no cell matches, so there is nothing to export")),
        1..=ExportFilter::MAX_KEYS => Ok(keys),
        many => Err(Failure::bad_request(format!(
            "{many} cells match, and an export may list {}\nhelp: narrow it, or filter by run, op or date alone",
            ExportFilter::MAX_KEYS
        ))),
    }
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
