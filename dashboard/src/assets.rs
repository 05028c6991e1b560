//! The files of `static/`, embedded in the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use congruence_schema::Hash;

use crate::state::State;

/// The style sheets, served as one. A later one overrides an earlier.
pub(crate) const STYLE: &str = concat!(
    include_str!("../../static/base.css"),
    include_str!("../../static/matrix.css"),
    include_str!("../../static/detail.css"),
    include_str!("../../static/wall.css"),
);

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's name, media type and text.
const ASSETS: [(&str, &str, &str); 5] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("live.js", SCRIPT, include_str!("../../static/live.js")),
    ("patch.js", SCRIPT, include_str!("../../static/patch.js")),
    ("theme.js", SCRIPT, include_str!("../../static/theme.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../static/icon.svg")),
];

pub(crate) fn router() -> Router<State> {
    ASSETS.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        router.route(&format!("/static/{name}"), get(([(CONTENT_TYPE, kind)], text)))
    })
}

/// Changes when any of them does, which tells a page that outlived an upgrade to load itself again.
pub(crate) fn version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| Hash::of_parts(ASSETS.map(|(.., text)| text.as_bytes())).id().to_string());
    &VERSION
}
