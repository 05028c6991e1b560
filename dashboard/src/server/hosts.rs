//! The names under which the server answers.
//!
//! Any web page can point its own name at 127.0.0.1, and the browser then lets it read whatever a
//! server there sends (DNS rebinding). Only the `Host` header gives such a request away.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::HOST;
use axum::http::uri::Authority;

use crate::routes::failure::Failure;

/// Which host names a server answers to. With none, a server that other hosts can reach answers to all.
#[derive(Debug, Default)]
pub struct Hosts {
    allowed: Vec<String>,
    /// The name in the address that it listens on.
    own: Option<String>,
    /// Whether it refuses foreign names even though none was allowed.
    pub(crate) only_local: bool,
}

/// Text that is no host name.
#[derive(Debug, thiserror::Error)]
#[error("give one host name, such as hub.example.org")]
pub struct InvalidHost;

impl Hosts {
    /// These names, each from [`Hosts::name`], for a server that listens on `HOST:PORT`.
    pub fn new(allowed: Vec<String>, listen: &str) -> Self {
        Self { allowed, own: Self::name(listen).ok(), only_local: false }
    }

    /// The name in `HOST` or `HOST:PORT`, in the form in which names are compared.
    pub fn name(text: &str) -> Result<String, InvalidHost> {
        let authority = text.parse::<Authority>().ok().filter(|_| !text.contains(['@', '*']));
        let host = authority.as_ref().map(|it| it.host().trim_end_matches('.'));
        let host = host.filter(|host| !host.is_empty());
        host.map(str::to_ascii_lowercase).ok_or(InvalidHost)
    }

    /// A request with no `Host` passes, since a browser always sends one.
    pub(crate) fn admit(&self, request: &Request) -> Result<(), Failure> {
        if !self.only_local && self.allowed.is_empty() {
            return Ok(());
        }
        let headers = request.headers().get_all(HOST).iter();
        let mut named = (headers.map(|it| it.to_str().unwrap_or_default()))
            .chain(request.uri().authority().map(Authority::as_str));
        match named.find(|text| !Self::name(text).is_ok_and(|name| self.has(&name))) {
            None => Ok(()),
            Some(foreign) => Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!(
                    "this server does not answer to the name {foreign:?}\nhelp: if that is its \
                     proxy's name, start it with `--allow-host NAME`"
                ),
            )),
        }
    }

    /// An IP address or a name under `localhost` cannot be rebound, so both always pass.
    fn has(&self, name: &str) -> bool {
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.rsplit('.').next() == Some("localhost")
            || self.allowed.iter().chain(&self.own).any(|it| it == name)
    }
}
