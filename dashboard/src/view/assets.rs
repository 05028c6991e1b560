//! The files of `static/`, embedded in the binary.

use std::sync::LazyLock;

use congruence_schema::Hash;

/// The style sheets, served as one. A later one overrides an earlier.
pub(crate) const STYLE: &str = concat!(
    include_str!("../../../static/base.css"),
    include_str!("../../../static/matrix.css"),
    include_str!("../../../static/detail.css"),
    include_str!("../../../static/wall.css"),
);

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's name, media type and text.
pub(crate) const ASSETS: [(&str, &str, &str); 5] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("live.js", SCRIPT, include_str!("../../../static/live.js")),
    ("patch.js", SCRIPT, include_str!("../../../static/patch.js")),
    ("theme.js", SCRIPT, include_str!("../../../static/theme.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../../static/icon.svg")),
];

/// Changes when any of them does, which tells a page that outlived an upgrade to load itself again.
pub(crate) fn version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| Hash::of_parts(ASSETS.map(|(.., text)| text.as_bytes())).id().to_string());
    &VERSION
}
