//! `congruence serve`.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::anyhow;
use congruence_ledger::Ledger;
use tokio::net::TcpListener;

use crate::context::{Context, stop_signal};
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to serve. Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8477")]
    listen: String,
}

pub async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    serve_beside(context, args, async |_| Ok(())).await
}

/// Prints the URL, and serves until a signal comes or `job` fails.
pub async fn serve_beside(
    context: &Context,
    args: Args,
    job: impl AsyncFnOnce(&Ledger) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // The port comes first, so that a busy one leaves no new ledger behind.
    let listener = listen(&args.listen).await?;
    let stop = stop_signal()?;
    let ledger = Ledger::open_or_create(&context.ledger).await?;
    let url = url(listener.local_addr()?);
    output::result(context.json, &serde_json::json!({ "url": url }), || url.clone())?;
    output::note(format_args!(
        "Serving {}. The wall display is at {url}/wall. Ctrl-C stops.",
        ledger.path().display()
    ));

    let mut server = tokio::spawn(congruence_dashboard::serve(listener, ledger.clone()));
    let ended = tokio::select! {
        Err(error) = job(&ledger) => Err(error),
        served = &mut server => Ok(served??),
        () = stop => Ok(()),
    };
    server.abort();
    ledger.close().await;
    ended
}

async fn listen(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "{address} is already in use\nhelp: stop what is serving there, or choose another port \
             with --listen, such as 127.0.0.1:0 for any free one"
        ),
        _ => anyhow!("cannot listen on {address:?}: {error}\nhelp: --listen takes HOST:PORT, such as 127.0.0.1:8477"),
    })
}

fn url(mut address: SocketAddr) -> String {
    // "Every interface" is no address to browse to.
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}
