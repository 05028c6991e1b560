//! `congruence serve`.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use congruence_collector::{Imported, Watch, Webhook};
use congruence_dashboard::{Hosts, Settings, Tls};
use congruence_ledger::Ledger;
use congruence_runners::keep_secret;
use jiff::Timestamp;
use tokio::net::TcpListener;

use super::import;
use crate::context::{Context, stop_signal};
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to serve. Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8477")]
    listen: String,
    /// Also answer under this host name, such as a reverse proxy's. May be repeated [default: on a loopback address, only localhost]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Hosts::name)]
    allow_host: Vec<String>,
    /// Import the status files in this folder, now and as they are written. May be repeated
    #[arg(long, value_name = "DIR")]
    watch: Vec<PathBuf>,
    /// Require a token for reading too. A browser asks for it as the password
    #[arg(long)]
    private: bool,
    /// Speak HTTPS, with this certificate chain in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Post regressions, recoveries and silent collectors to this URL [default: CONGRUENCE_WEBHOOK, if set]
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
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
    // The port, the files and the folders come first, so that a bad one leaves no new ledger behind.
    let listener = listen(&args.listen).await?;
    let tls = args.tls_cert.zip(args.tls_key).map(|(chain, key)| Tls::read(&chain, &key));
    let tls = tls.transpose()?;
    args.webhook.iter().for_each(|url| keep_secret("--webhook", url));
    let from_environment = || std::env::var("CONGRUENCE_WEBHOOK").ok().filter(|it| !it.is_empty());
    let webhook = args.webhook.or_else(from_environment).map(|url| Webhook::new(&url));
    let webhook = webhook.transpose().context("the webhook cannot be used")?;
    let collector = context.collector()?;
    let build = collector.build.clone();
    let mut watch = match &args.watch[..] {
        [] => None,
        folders => Some(Watch::new(folders, collector, context.config.aliases())?),
    };
    let ledger = Ledger::open_or_create(&context.ledger).await?;
    let telling = match &webhook {
        Some(webhook) => Some(webhook.listen(&ledger).await?),
        None => None,
    };
    // Whoever follows the URL should find the files that were there already.
    if let Some(watch) = &mut watch {
        watch.scan(&ledger, tell).await;
    }
    let stop = stop_signal()?;
    let address = listener.local_addr()?;
    let url = url(address, tls.is_some());
    output::result(context.json, &serde_json::json!({ "url": url }), || url.clone())?;
    let served = ledger.path().display();
    tracing::info!("Serving {served}. The wall display is at {url}/wall. Ctrl-C stops.");

    if !args.private && !address.ip().is_loopback() {
        tracing::info!(
            "Anyone who reaches this port can read the ledger; --private requires a token."
        );
    }
    if args.private && ledger.tokens().await?.iter().all(|it| it.ended(Timestamp::now()).is_some())
    {
        tracing::warn!("no token is in force\nhelp: `congruence token create NAME` makes one");
    }
    if let Err(error) = ledger.check_key().await {
        tracing::warn!("it takes no push, and is not healthy: {error}");
    }

    let settings = Settings {
        refusals: watch.as_ref().map(Watch::refusals),
        private: args.private,
        hosts: Hosts::new(args.allow_host, &args.listen),
        tls,
        build,
        config: context.config.file.clone(),
    };
    let serving = congruence_dashboard::serve(listener, ledger.clone(), settings);
    let mut server = tokio::spawn(serving);
    let watching = async {
        while let Some(watch) = &mut watch {
            watch.changed().await;
            watch.scan(&ledger, tell).await;
        }
        std::future::pending().await
    };
    let telling = async {
        match telling {
            Some(telling) => match telling.await {},
            None => std::future::pending().await,
        }
    };
    let ended = tokio::select! {
        never = watching => never,
        never = telling => never,
        Err(error) = job(&ledger) => Err(error),
        served = &mut server => Ok(served??),
        () = stop => Ok(()),
    };
    server.abort();
    ledger.close().await;
    ended
}

fn tell(imported: &Imported) {
    import::warn(imported);
    tracing::info!("{}: {}", imported.source, import::effect(imported));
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

fn url(mut address: SocketAddr, is_tls: bool) -> String {
    // "Every interface" is no address to browse to.
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{}://{address}", if is_tls { "https" } else { "http" })
}
