//! Accepting connections, and closing those whose other end has stalled. `axum::serve` sets no
//! timers, so each silent client would hold a descriptor for ever.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

/// How long a client has for its handshake, and for the head of each request. The wait for a head
/// begins when the last answer ends, so it also closes an idle connection.
const READ_PATIENCE: Duration = Duration::from_secs(30);

/// How long a client may take none of an answer.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn accept(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
) -> Infallible {
    loop {
        // axum's `accept` waits out an error, such as a lack of descriptors.
        let (stream, _) = Listener::accept(&mut listener).await;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(WRITE_PATIENCE));
        let (stream, tls, routes) = (Box::pin(stream), tls.clone(), routes.clone());
        tokio::spawn(async move {
            let Some(tls) = tls else { return answer(stream, routes).await };
            if let Ok(Ok(stream)) = timeout(READ_PATIENCE, tls.accept(stream)).await {
                answer(stream, routes).await;
            }
        });
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_PATIENCE);
    // Whatever went wrong, there is no one left to tell.
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await;
}
