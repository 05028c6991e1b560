//! Links to the other pages, and to downloads.

use congruence_schema::{Id, RecordedCell};
use leptos::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::selection::link;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

/// An op with no formula may have any name.
pub(crate) fn op_path(op: &str) -> String {
    match op {
        // A browser would read these as steps in the path, however they are escaped.
        "" | "." | ".." => link("/", [("op", op)]),
        _ => format!("/op/{}", utf8_percent_encode(op, SEGMENT)),
    }
}

pub(crate) fn op(op: &str) -> AnyView {
    view! { <a href=op_path(op)>{op.to_owned()}</a> }.into_any()
}

/// The matrix, for one value of one field.
pub(crate) fn only(field: &str, value: &str) -> AnyView {
    view! { <a href=link("/", [(field, value)])>{value.to_owned()}</a> }.into_any()
}

/// A cell, by its kernel's name.
pub(crate) fn kernel(RecordedCell { id, cell, .. }: &RecordedCell) -> AnyView {
    view! { <a class="name" href=format!("/cell/{id}")>{cell.finding.kernel().to_owned()}</a> }
        .into_any()
}

pub(crate) fn run(id: Id) -> AnyView {
    view! { <a class="hash" href=format!("/runs/{id}")>{format!("{:.8}", id.to_string())}</a> }
        .into_any()
}

/// The signed export of some cells, and the same as a table.
pub(crate) fn downloads<'a>(query: impl IntoIterator<Item = (&'a str, &'a str)>) -> AnyView {
    let query: Vec<_> = query.into_iter().collect();
    let href = |format| link("/api/v1/export", query.iter().copied().chain([("format", format)]));
    view! {
        <span class="downloads">
            <a class="button" download href=href("audit") title="Signed JSON with history and proofs, for `congruence verify`">"Audit download"</a>
            <a class="button" download href=href("csv")>"CSV"</a>
        </span>
    }
    .into_any()
}
