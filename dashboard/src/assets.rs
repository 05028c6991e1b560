//! The files of `static/`, embedded in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::state::State;

pub(crate) const STYLE: &str = include_str!("../../static/style.css");

pub(crate) fn router() -> Router<State> {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/static/style.css", asset("text/css; charset=utf-8", STYLE))
        .route(
            "/static/live.js",
            asset("text/javascript; charset=utf-8", include_str!("../../static/live.js")),
        )
        .route("/static/icon.svg", asset("image/svg+xml", include_str!("../../static/icon.svg")))
}
