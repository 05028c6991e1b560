//! The routes for programs.

pub(crate) mod cells;
pub(crate) mod check;
pub(crate) mod export;
pub(crate) mod fleet;
pub(crate) mod metrics;
pub(crate) mod openapi;
mod upload;

pub(crate) use self::upload::discard;

pub(super) fn router() -> axum::Router<crate::routes::state::State> {
    use axum::routing::{get, post};
    axum::Router::new()
        .route("/status.json", get(cells::status))
        .route("/api/v1/matrix", get(cells::matrix))
        .route("/api/v1/cells", get(cells::cells))
        .route("/api/v1/cells/{id}", get(cells::cell))
        .route("/api/v1/runs", get(fleet::runs).post(fleet::push))
        .route("/api/v1/heartbeats", post(fleet::heartbeat))
        .route("/api/v1/collectors", get(fleet::collectors))
        .route("/api/v1/waivers", get(fleet::waivers))
        .route("/api/v1/check", post(check::check))
        .route("/api/v1/export", get(export::export))
        .route("/api/v1/export.schema.json", get(openexport_json_schema))
        .route("/api/v1/checkpoint", get(export::checkpoint))
        .route("/api/v1/openapi.json", get(opendocument))
        .route("/metrics", get(metrics::metrics))
        .route("/healthz", get(cells::health))
}
