//! A request that could not be answered, as a page or as JSON.

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use leptos::prelude::*;

use crate::components::shell::{Page, Refresh};

/// Responds with a page.
pub(crate) struct Failure {
    status: StatusCode,
    message: String,
}

/// Responds with `{"error": ...}`.
pub(crate) struct JsonFailure(Failure);

impl Failure {
    pub(crate) fn not_found(message: impl ToString) -> Self {
        Self { status: StatusCode::NOT_FOUND, message: message.to_string() }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: message.to_string() }
    }
}

impl From<congruence_ledger::Error> for Failure {
    fn from(error: congruence_ledger::Error) -> Self {
        Self { status: StatusCode::SERVICE_UNAVAILABLE, message: error.to_string() }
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
        // A wall that opens on a ledger in trouble should come back with it.
        let refresh = if self.status.is_server_error() { Refresh::Steady } else { Refresh::Never };
        let page = Page::new(title, refresh).render(|| {
            view! {
                <section class="empty">
                    <h1>{title}</h1>
                    <p class="verbatim">{self.message}</p>
                    <p><a href="/">"Back to the matrix"</a></p>
                </section>
            }
        });
        (self.status, page).into_response()
    }
}

impl IntoResponse for JsonFailure {
    fn into_response(self) -> Response {
        (self.0.status, Json(serde_json::json!({ "error": self.0.message }))).into_response()
    }
}

pub(crate) async fn no_such_route(uri: Uri) -> Response {
    let failure = Failure::not_found(format!("There is nothing at {}.", uri.path()));
    if uri.path().starts_with("/api/") {
        JsonFailure(failure).into_response()
    } else {
        failure.into_response()
    }
}
