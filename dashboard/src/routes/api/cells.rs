//! The current cells, as JSON.

use axum::Json;
use axum::extract::{self, Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use congruence_schema::{Filter, Matrix, RecordedCell, Refusal, Run, STALE_AFTER};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::selection::count;
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::{Detail, State};

const DEFAULT_LIMIT: usize = 1_000;
const MAX_LIMIT: usize = 10_000;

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

pub(crate) async fn health(state: extract::State<State>) -> Result<impl IntoResponse, JsonFailure> {
    state.ledger.check_key().await?;
    Ok(Json(serde_json::json!({ "status": "ok", "entries": state.ledger.size().await? })))
}

pub(crate) async fn status(state: extract::State<State>) -> Result<impl IntoResponse, JsonFailure> {
    Ok(([(CONTENT_TYPE, "application/json")], state.current().await?.status_file()))
}

pub(crate) async fn matrix(state: extract::State<State>) -> Result<Response, JsonFailure> {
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

pub(crate) async fn cell(
    state: extract::State<State>,
    Path(id): Path<String>,
) -> Result<Json<Detail>, JsonFailure> {
    Ok(Json(state.detail(&id).await?))
}

pub(crate) async fn cells(
    state: extract::State<State>,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, JsonFailure> {
    let current = state.current().await?;
    let (mut offset, mut limit, mut filters) = (0, DEFAULT_LIMIT, Vec::new());
    for (name, value) in &query {
        match name.as_str() {
            "offset" => offset = count(name, value, usize::MAX)?,
            "limit" => limit = count(name, value, MAX_LIMIT)?,
            _ => filters.push(
                Filter::parse(
                    name,
                    value,
                    &current.snapshot.cells,
                    congruence_numerics::Op::names(),
                )
                .map_err(Failure::bad_request)?,
            ),
        }
    }
    let matching = current.snapshot.cells.iter().filter(|cell| Filter::all_admit(&filters, cell));
    let total = matching.clone().count();
    let cells = matching.skip(offset).take(limit).collect();
    Ok(Json(CellPage { total, offset, limit, cells }).into_response())
}
