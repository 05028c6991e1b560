//! A request that could not be answered, as a page or as JSON.

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use congruence_schema::UnknownName;
use leptos::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::selection::BadQuery;
use crate::view::components::notices::with_commands;
use crate::view::components::shell::{Page, Refresh};

/// Responds with a page.
pub(crate) struct Failure {
    status: StatusCode,
    message: String,
}

/// Responds with `{"error": ...}`.
pub(crate) struct JsonFailure(Failure);

/// Why a request was not done.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorAnswer {
    error: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// An id that the ledger refused is one that it does not have.
    pub(crate) fn missing(error: congruence_ledger::Error) -> Self {
        error.refusal().map(Self::not_found).unwrap_or_else(|| error.into())
    }

    /// As JSON or as a page, whichever a request for this path expects.
    pub(crate) fn answering(self, path: &str) -> Response {
        match path.starts_with("/api/") || ["/status.json", "/metrics"].contains(&path) {
            true => JsonFailure(self).into_response(),
            false => self.into_response(),
        }
    }
}

impl From<congruence_ledger::Error> for Failure {
    fn from(error: congruence_ledger::Error) -> Self {
        let unavailable = || Self::new(StatusCode::SERVICE_UNAVAILABLE, &error);
        let status =
            if error.is_forbidden() { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST };
        error.refusal().map_or_else(unavailable, |why| Self::new(status, why))
    }
}

impl From<BadQuery> for Failure {
    fn from(BadQuery(why): BadQuery) -> Self {
        Self::bad_request(why)
    }
}

impl From<UnknownName> for Failure {
    fn from(unknown: UnknownName) -> Self {
        Self::bad_request(unknown)
    }
}

impl<E: Into<Failure>> From<E> for JsonFailure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or("Error");
        // A wall that opens on a ledger in trouble, or before its device's first run, should come back.
        let may_pass = self.status.is_server_error() || self.status == StatusCode::BAD_REQUEST;
        let refresh = if may_pass { Refresh::Steady } else { Refresh::Never };
        let page = Page::new(title, refresh).render(|| {
            let (what, help) = self.message.split_once("\nhelp: ").map_or((&*self.message, None), |(what, help)| (what, Some(help)));
            let mut letters = what.chars();
            let what: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
            let search = self.status.is_client_error().then(|| view! {
                <form class="filters" action="/" role="search">
                    <label class="search"><span>"Search the current cells"</span><input type="search" name="q" placeholder="op, kernel, shape, owner, id" /></label>
                    <button type="submit">"Search"</button>
                </form>
            });
            view! {
                <section class="empty">
                    <h1>{title}</h1>
                    <p id="why" class="verbatim">{format!("{}.", what.trim_end_matches('.'))}</p>
                    {help.map(|help| view! { <p class="verbatim aside">{with_commands(&format!("Help: {help}"))}</p> })}
                    {search}
                    <p><a href="/">"The matrix"</a>" · "<a href="/runs">"Every run"</a></p>
                </section>
            }
        });
        (self.status, page).into_response()
    }
}

impl IntoResponse for JsonFailure {
    fn into_response(self) -> Response {
        (self.0.status, Json(ErrorAnswer { error: self.0.message })).into_response()
    }
}

pub(crate) async fn no_such_route(uri: Uri) -> Response {
    Failure::not_found(format!("There is nothing at {}.", uri.path())).answering(uri.path())
}
