//! The JSON routes.

use std::fmt::Display;
use std::str::FromStr;

use axum::Json;
use axum::extract::{self, Path, Query};
use axum::response::{IntoResponse, Response};
use congruence_schema::{
    Axis, Backend, Dtype, Matrix, MigrationStatus, Outcome, RecordedCell, Run, STALE_AFTER, Status,
    Suite, UnknownName, Variant,
};
use jiff::Timestamp;
use serde::Serialize;

use crate::failure::{Failure, JsonFailure};
use crate::state::{Current, Detail, State};

const DEFAULT_LIMIT: usize = 1_000;
const MAX_LIMIT: usize = 10_000;

pub(crate) async fn health(state: extract::State<State>) -> Result<impl IntoResponse, JsonFailure> {
    Ok(Json(serde_json::json!({ "status": "ok", "entries": state.ledger.size().await? })))
}

pub(crate) async fn matrix(state: extract::State<State>) -> Result<Response, JsonFailure> {
    #[derive(Serialize)]
    struct Answer<'a> {
        generated: Timestamp,
        stale_after_seconds: i64,
        #[serde(flatten)]
        matrix: &'a Matrix,
        runs: &'a [Run],
    }
    let current = state.current().await?;
    let answer = Answer {
        generated: Timestamp::now(),
        stale_after_seconds: STALE_AFTER.as_secs(),
        matrix: &current.matrix,
        runs: &current.snapshot.runs,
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
    #[derive(Serialize)]
    struct Answer<'a> {
        total: usize,
        offset: usize,
        limit: usize,
        cells: Vec<&'a RecordedCell>,
    }
    let current = state.current().await?;
    let (mut offset, mut limit, mut filters) = (0, DEFAULT_LIMIT, Vec::new());
    for (name, value) in &query {
        match name.as_str() {
            "offset" => offset = count(name, value, usize::MAX)?,
            "limit" => limit = count(name, value, MAX_LIMIT)?,
            _ => filters.push(Filter::parse(name, value, &current).map_err(Failure::bad_request)?),
        }
    }
    // A cell must match one of the values given for each field.
    let matching = current.snapshot.cells.iter().filter(|cell| {
        filters.iter().all(|filter| {
            filters.iter().any(|other| other.field == filter.field && other.matches(cell))
        })
    });
    let total = matching.clone().count();
    let cells = matching.skip(offset).take(limit).collect();
    Ok(Json(Answer { total, offset, limit, cells }).into_response())
}

fn count(name: &str, value: &str, most: usize) -> Result<usize, Failure> {
    match value.parse() {
        Ok(count) if count <= most => Ok(count),
        Ok(_) => Err(Failure::bad_request(format!("{name} must be at most {most}"))),
        Err(_) => {
            Err(Failure::bad_request(format!("{name} must be a whole number, not {value:?}")))
        }
    }
}

/// A field of a cell, and a value that it may have. A misspelt one is refused, because an empty
/// answer would read as "nothing is wrong".
struct Filter<'a> {
    field: &'a str,
    value: String,
    read: fn(&RecordedCell) -> Option<&str>,
}

impl<'a> Filter<'a> {
    fn parse(field: &'a str, value: &str, current: &Current) -> Result<Self, UnknownName> {
        fn word<T: FromStr<Err = UnknownName> + Display>(
            value: &str,
        ) -> Result<String, UnknownName> {
            value.parse::<T>().map(|word| word.to_string())
        }
        let among = |kind, names: &mut dyn Iterator<Item = &str>| {
            let names: std::collections::BTreeSet<&str> = names.collect();
            if names.is_empty() || names.contains(value) {
                Ok(value.to_owned())
            } else {
                Err(UnknownName::new(kind, value, names))
            }
        };
        let cells = || current.snapshot.cells.iter().map(|recorded| &recorded.cell);
        let filter = |value, read| Ok(Self { field, value, read });
        match field {
            "axis" => filter(word::<Axis>(value)?, |r| Some(r.cell.finding.axis().as_str())),
            "op" => {
                filter(current.check_op(value).map(|()| value.to_owned())?, |r| r.cell.finding.op())
            }
            "kernel" => {
                filter(among("kernel", &mut cells().map(|cell| cell.finding.kernel()))?, |r| {
                    Some(r.cell.finding.kernel())
                })
            }
            "collector" => {
                filter(among("collector", &mut cells().map(|cell| &*cell.collector))?, |r| {
                    Some(&r.cell.collector)
                })
            }
            "backend" => filter(word::<Backend>(value)?, |r| {
                Some(r.cell.finding.runtime()?.backend.as_str())
            }),
            "variant" => filter(word::<Variant>(value)?, |r| {
                Some(r.cell.finding.runtime()?.variant?.as_str())
            }),
            "dtype" => {
                filter(word::<Dtype>(value)?, |r| Some(r.cell.finding.runtime()?.dtype?.as_str()))
            }
            "suite" => {
                filter(word::<Suite>(value)?, |r| Some(r.cell.finding.runtime()?.suite?.as_str()))
            }
            "outcome" => filter(word::<Outcome>(value)?, |r| Some(r.outcome.as_str())),
            "status" => {
                let migration = MigrationStatus::ALL.iter().map(|status| status.as_str());
                let mut statuses =
                    Status::ALL.iter().map(|status| status.as_str()).chain(migration);
                filter(among("status", &mut statuses)?, |r| Some(r.cell.finding.status()))
            }
            _ => {
                let known = "axis op kernel collector backend variant dtype suite outcome status limit offset";
                Err(UnknownName::new("parameter", field, known.split(' ')))
            }
        }
    }

    fn matches(&self, cell: &RecordedCell) -> bool {
        (self.read)(cell) == Some(&self.value)
    }
}
