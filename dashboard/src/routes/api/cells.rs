//! The current cells, as JSON.

use std::fs::File;
use std::io::BufWriter;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use congruence_numerics::Op;
use congruence_schema::{Filter, Id, Matrix, RecordedCell, Refusal, Run, STALE_AFTER};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::download::download;
use crate::model::chosen::Chosen;
use crate::model::selection::{Selection, count};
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
    runs: Vec<&'a Run>,
    refused: Vec<Refusal>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CellPage {
    total: usize,
    offset: usize,
    limit: usize,
    cells: Vec<RecordedCell>,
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
    let ledger = state.ledger.clone();
    let write = async move |file: &File| Ok(ledger.write_status(BufWriter::new(file)).await?);
    Ok(([(CONTENT_TYPE, "application/json")], download(&state, write).await?.1))
}

pub(crate) async fn matrix(state: State) -> Result<Response, JsonFailure> {
    let live = state.live().await?;
    let answer = MatrixAnswer {
        generated: Timestamp::now(),
        stale_after_seconds: STALE_AFTER.as_secs(),
        matrix: live.matrix(),
        runs: live.latest_runs().collect(),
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
        current: state
            .ledger
            .current_with_keys(&[recorded.key])
            .await?
            .iter()
            .any(|it| it.id == id),
        environment: state.ledger.run(recorded.cell.run).await?,
        history: state.ledger.history(recorded.key, HISTORY).await?,
        recorded,
    }))
}

pub(crate) async fn cells(state: State, Query(query): Parameters) -> Result<Response, JsonFailure> {
    let live = state.live().await?;
    let (mut offset, mut limit, mut selection) = (0, DEFAULT_LIMIT, Selection::default());
    for (name, value) in &query {
        match name.as_str() {
            "offset" => offset = count(name, value, usize::MAX)?,
            "limit" => limit = count(name, value, MAX_LIMIT)?,
            _ => selection.add(Filter::parse(name, value, live.overview.both(), Op::names())?),
        }
    }
    let read = async move {
        let chosen = Chosen { selection: &selection, live: &live };
        let overview = chosen.overview().await?;
        let total = overview.cells() as usize;
        let wanted = if offset < total { offset..offset + limit } else { 0..0 };
        let places = chosen.ranked(&overview, wanted, |_| Some(()), |_| ()).await?;
        let cells = live.ledger.cells_at(&places).await?;
        Ok(Json(CellPage { total, offset, limit, cells }).into_response())
    };
    state.scan(read).await
}
