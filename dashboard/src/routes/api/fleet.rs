//! What collectors send, and what is known of them.

use std::time::Duration;

use axum::extract::{Query, Request};
use axum::http::StatusCode;
use axum::{Extension, Json};
use congruence_ledger::{Acknowledgement, Push};
use congruence_schema::{
    CollectorState, Heartbeat, RunRecord, ShardGroup, Token, UnknownName, WaiverStanding,
};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::timeout;

use super::upload;
use crate::model::selection::count;
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::{Parameters, State, on_own_thread};

/// How long a push waits for its turn. Its collector waits 15 s for an answer, and this leaves time for one.
const QUEUED_FOR: Duration = Duration::from_secs(10);

const DEFAULT_RUNS: usize = 100;
const MAX_RUNS: usize = 10_000;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Runs {
    /// Newest first.
    runs: Vec<RunRecord>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Collectors {
    /// Every collector that is expected to report again.
    collectors: Vec<CollectorState>,
    /// The latest group of each split plan, where it lacks a shard.
    incomplete_groups: Vec<ShardGroup>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Waivers {
    /// Oldest first.
    waivers: Vec<WaiverStanding>,
}

pub(crate) async fn push(
    state: State,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<Json<Acknowledgement>, JsonFailure> {
    let body = upload::spool(request, Push::MAX_BYTES).await?;
    let place = timeout(QUEUED_FOR, state.pushes.clone().acquire_owned()).await;
    let place = place.map_err(|_| Failure::new(StatusCode::TOO_MANY_REQUESTS, Push::BUSY))?;
    let take_in = async move {
        let push: Push = upload::parse(&upload::unspool(body)?, "a push")?;
        let pushing = state.pushing();
        let acknowledgement = state.ledger.receive(&push, &token).await?;
        drop((push, place));
        // The run is safe, whether or not the pages can be read.
        let _ = pushing.settle().await;
        Ok(Json(acknowledgement))
    };
    on_own_thread(take_in).await
}

pub(crate) async fn heartbeat(
    state: State,
    Extension(token): Extension<Token>,
    request: Request,
) -> Result<StatusCode, JsonFailure> {
    let beat: Heartbeat = upload::parse(&upload::read(request, 4096).await?, "a heartbeat")?;
    if !(1..=100).contains(&beat.collector.chars().count())
        || beat.every_seconds.is_some_and(|every| !(1..=86_400).contains(&every))
    {
        let why = "a heartbeat needs a name of 1 to 100 characters, and a period of 1 to 86,400 s";
        return Err(Failure::bad_request(why).into());
    }
    state.ledger.beat(&beat, Some(&token)).await?;
    state.hear(&beat).await;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn runs(state: State, Query(query): Parameters) -> Result<Json<Runs>, JsonFailure> {
    let (mut collector, mut limit) = (None, DEFAULT_RUNS);
    for (name, value) in &query {
        match name.as_str() {
            "collector" => collector = Some(value.as_str()),
            "limit" => limit = count(name, value, MAX_RUNS)?,
            _ => Err(UnknownName::new("parameter", name, ["collector", "limit"]))?,
        }
    }
    Ok(Json(Runs { runs: state.ledger.records(collector, limit as u32).await? }))
}

pub(crate) async fn collectors(state: State) -> Result<Json<Collectors>, JsonFailure> {
    let live = state.live().await?;
    let collectors = state.ledger.standing(Some(&live)).await?.collectors;
    Ok(Json(Collectors { collectors, incomplete_groups: live.incomplete_groups.clone() }))
}

pub(crate) async fn waivers(state: State) -> Result<Json<Waivers>, JsonFailure> {
    let live = state.live().await?;
    Ok(Json(Waivers { waivers: state.ledger.standing(Some(&live)).await?.waivers }))
}
