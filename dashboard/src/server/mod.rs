//! Sockets, TLS, and the checks and headers that every request gets.

pub(crate) mod access;
pub(crate) mod connections;
pub(crate) mod hosts;
pub(crate) mod tls;

use std::sync::Arc;

use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use congruence_ledger::Ledger;
use congruence_schema::{Build, Refusal};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use self::access::Access;
use crate::routes::state::{HostFacts, State};
use crate::{Hosts, Tls, routes};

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
    settings: Settings,
) -> std::io::Result<()> {
    let Settings { refusals, private, mut hosts, tls, build, config } = settings;
    let tls = tls.map(|Tls(config)| TlsAcceptor::from(config));
    // A browser checks the name of an HTTPS server itself.
    hosts.only_local = listener.local_addr()?.ip().to_canonical().is_loopback() && tls.is_none();
    let access = Arc::new(Access { ledger: ledger.clone(), hosts, private });
    let routes = routes::all(State::new(ledger, HostFacts { refusals, build, config }))
        .layer(from_fn_with_state(access, access::guard))
        .layer(map_response(with_policies));
    match connections::accept(listener, tls, routes).await {}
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
