//! The current cells, as JSON.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use congruence_numerics::Op;
use congruence_schema::{Filter, Id, Matrix, RecordedCell, Refusal, Run, STALE_AFTER};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::selection::count;
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::{Parameters, State};

const DEFAULT_LIMIT: usize = 1_000;
const MAX_LIMIT: usize = 10_000;

/// How many cells of a key's history are shown.
const HISTORY: u32 = 50;

#[derive(Serialize, JsonSchema)]
pub(super) struct MatrixAnswer<'a> {
    #[schemars(with = "String")]
    generated: Timestamp,
    stale_after_seconds: i64,
    #[serde(flatten)]
    matrix: &'a Matrix,
    runs: &'a [Run],
    refused: Vec<Refusal>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CellPage<'a> {
    total: usize,
    offset: usize,
    limit: usize,
    cells: Vec<&'a RecordedCell>,
}

/// One cell with what surrounds it.
#[derive(Serialize, JsonSchema)]
pub(super) struct Detail {
    #[serde(flatten)]
    recorded: RecordedCell,
    /// Whether the matrix still shows it.
    current: bool,
    /// The run that measured it.
    environment: Option<Run>,
    /// The latest cells of its key, newest first.
    history: Vec<RecordedCell>,
}

pub(crate) async fn health(state: State) -> Result<impl IntoResponse, JsonFailure> {
    state.ledger.check_key().await?;
    Ok(Json(serde_json::json!({ "status": "ok", "entries": state.ledger.size().await? })))
}

pub(crate) async fn status(state: State) -> Result<impl IntoResponse, JsonFailure> {
    Ok(([(CONTENT_TYPE, "application/json")], state.current().await?.status_file()))
}

pub(crate) async fn matrix(state: State) -> Result<Response, JsonFailure> {
    let current = state.current().await?;
    let answer = MatrixAnswer {
        generated: Timestamp::now(),
        stale_after_seconds: STALE_AFTER.as_secs(),
        matrix: &current.matrix,
        runs: &current.snapshot.runs,
        refused: state.refused(),
    };
    Ok(Json(answer).into_response())
}

pub async fn cell(state: State, Path(id): Path<String>) -> Result<Json<Detail>, JsonFailure> {
    let missing = |why: &str| Failure::not_found(format!("There is no cell {id:?}: {why}."));
    let id = id.parse::<Id>().map_err(|error| missing(&error.to_string()))?;
    let recorded = state.ledger.cell(id).await?;
    let recorded = recorded.ok_or_else(|| missing("it may be in another ledger"))?;
    Ok(Json(Detail {
        current: state.live_since(id).await?.is_current(id),
        environment: state.ledger.run(recorded.cell.run).await?,
        history: state.ledger.history(recorded.key, HISTORY).await?,
        recorded,
    }))
}

pub(crate) async fn cells(state: State, Query(query): Parameters) -> Result<Response, JsonFailure> {
    let current = state.current().await?;
    let (mut offset, mut limit, mut filters) = (0, DEFAULT_LIMIT, Vec::new());
    for (name, value) in &query {
        match name.as_str() {
            "offset" => offset = count(name, value, usize::MAX)?,
            "limit" => limit = count(name, value, MAX_LIMIT)?,
            _ => filters.push(Filter::parse(name, value, &current.snapshot.cells, Op::names())?),
        }
    }
    let matching = current.snapshot.cells.iter().filter(|cell| Filter::all_admit(&filters, cell));
    let total = matching.clone().count();
    let cells = matching.skip(offset).take(limit).collect();
    Ok(Json(CellPage { total, offset, limit, cells }).into_response())
}
