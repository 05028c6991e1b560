//! The pages and JSON routes. Leptos renders every page on the server; `static/live.js` only fetches
//! the same page again and patches in what changed.

mod access;
mod api;
mod aside;
mod assets;
mod board;
mod charts;
mod components;
mod connections;
mod failure;
mod hosts;
mod latest;
mod news;
mod pages;
mod report;
mod selection;
mod sort;
mod state;
mod tls;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use congruence_ledger::Ledger;
use congruence_schema::{Build, Refusal};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub use crate::hosts::{Hosts, InvalidHost};
pub use crate::report::report;
use crate::state::State;
pub use crate::tls::{Tls, TlsError};

/// How a ledger is served.
#[derive(Debug)]
pub struct Settings {
    /// The watched files that could not be taken in, for a report on the matrix.
    pub refusals: Option<watch::Receiver<Vec<Refusal>>>,
    /// Whether reading needs a token too.
    pub private: bool,
    /// The names under which it answers.
    pub hosts: Hosts,
    /// With it, the server speaks HTTPS alone.
    pub tls: Option<Tls>,
    /// The running program, which receipts name.
    pub build: Build,
    /// The config file beside the ledger, which a cell's replay line names.
    pub config: Option<std::path::PathBuf>,
}

/// Serves the ledger until the future is dropped.
pub async fn serve(
    listener: TcpListener,
    ledger: Ledger,
    mut settings: Settings,
) -> std::io::Result<()> {
    let tls = settings.tls.take().map(|Tls(config)| TlsAcceptor::from(config));
    // A browser checks the name of an HTTPS server itself.
    let is_local = listener.local_addr()?.ip().to_canonical().is_loopback();
    settings.hosts.only_local = is_local && tls.is_none();
    match connections::accept(listener, tls, routes(State::new(ledger, settings))).await {}
}

fn routes(state: State) -> Router {
    Router::new()
        .route("/", get(pages::matrix::page))
        .route("/dashboard", get(Redirect::permanent("/")))
        .route("/wall", get(pages::wall::page))
        .route("/op/{op}", get(pages::op::page))
        .route("/cell/{id}", get(pages::cell::page))
        .route("/runs", get(pages::runs::page))
        .route("/runs/{id}", get(pages::run::page))
        .route("/diff", get(pages::diff::page))
        .route("/collectors", get(pages::collectors::page))
        .route("/status.json", get(api::cells::status))
        .route("/api/v1/matrix", get(api::cells::matrix))
        .route("/api/v1/cells", get(api::cells::cells))
        .route("/api/v1/cells/{id}", get(api::cells::cell))
        .route("/api/v1/runs", get(api::fleet::runs).post(api::fleet::push))
        .route("/api/v1/heartbeats", post(api::fleet::heartbeat))
        .route("/api/v1/collectors", get(api::fleet::collectors))
        .route("/api/v1/waivers", get(api::fleet::waivers))
        .route("/api/v1/check", post(api::check::check))
        .route("/api/v1/export", get(api::export::export))
        .route("/api/v1/export.schema.json", get(api::openapi::export_json_schema))
        .route("/api/v1/checkpoint", get(api::export::checkpoint))
        .route("/api/v1/openapi.json", get(api::openapi::document))
        .route("/metrics", get(api::metrics::metrics))
        .route("/healthz", get(api::cells::health))
        .merge(assets::router())
        .fallback(failure::no_such_route)
        .layer(axum::middleware::from_fn_with_state(state.clone(), access::guard))
        .layer(axum::middleware::map_response(with_policies))
        .with_state(state)
}

async fn with_policies(mut response: Response) -> Response {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                  connect-src 'self'; base-uri 'none'; form-action 'self'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // A cached green would be a false one.
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
