//! The routes for programs. One list gives both the router and the OpenAPI document.

mod cells;
mod check;
mod download;
mod export;
mod fleet;
mod metrics;
mod openapi;
mod upload;

use axum::{Json, Router};
use congruence_ledger::{Acknowledgement, Push, Receipt, export_schema};
use congruence_schema::{Filter, Heartbeat};

use self::openapi::{Endpoint, get, json, object, post, text};
pub(crate) use self::upload::discard;
use super::state::State;

pub(super) fn router() -> Router<State> {
    endpoints().into_iter().fold(Router::new(), |router, it| router.route(it.path, it.handler))
}

fn endpoints() -> Vec<Endpoint> {
    vec![
        get("/api/v1/matrix", cells::matrix, json::<cells::MatrixAnswer>)
            .about("The current cells, joined by op"),
        get("/api/v1/cells", cells::cells, json::<cells::CellPage>)
            .about("The current cells, filtered and paged")
            .taking(Filter::fields().chain(["limit", "offset"])),
        get("/api/v1/cells/{id}", cells::cell, json::<cells::Detail>)
            .about("One cell, with its run and its history"),
        get("/api/v1/runs", fleet::runs, json::<fleet::Runs>)
            .about("The latest runs, with the token that pushed each")
            .taking(["collector", "limit"]),
        get("/api/v1/collectors", fleet::collectors, json::<fleet::Collectors>)
            .about("Who is silent, and which shards are missing"),
        get("/api/v1/waivers", fleet::waivers, json::<fleet::Waivers>)
            .about("Each waiver beside its cell"),
        get("/api/v1/export", export::export, |_| serde_json::json!({ "*/*": { "schema": {} } }))
            .about("As `congruence export`")
            .taking(export::parameters()),
        get("/api/v1/export.schema.json", async || Json(export_schema()), object)
            .about("The JSON Schema of an audit export"),
        get("/api/v1/checkpoint", export::checkpoint, |_| text("text/plain"))
            .about("The signed checkpoint"),
        get("/api/v1/openapi.json", async || Json(openapi::document(endpoints())), object)
            .about("This document"),
        get("/status.json", cells::status, object).about("The current cells as a status file"),
        get("/metrics", metrics::metrics, |_| text("application/openmetrics-text"))
            .about("Gauges for Prometheus"),
        get("/healthz", cells::health, object)
            .about("Whether the ledger can be reached and signed"),
        post("/api/v1/runs", fleet::push, json::<Push>, Some(json::<Acknowledgement>))
            .about("Append a collector's signed entries"),
        post("/api/v1/check", check::check, json::<check::Comparison>, Some(json::<Receipt>))
            .about("Compare tensors or bytes, for a signed receipt"),
        post("/api/v1/heartbeats", fleet::heartbeat, json::<Heartbeat>, None)
            .about("Say that a collector is there, and when it collects"),
    ]
}
