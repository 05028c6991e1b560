//! Who may ask for what. Every request passes here, so a new route cannot forget to.

use std::sync::Arc;

use axum::extract::{self, Request};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use congruence_ledger::Ledger;
use congruence_schema::Token;
use jiff::Timestamp;

use crate::routes::api;
use crate::routes::failure::Failure;
use crate::server::hosts::Hosts;

pub(crate) struct Access {
    pub ledger: Ledger,
    pub hosts: Hosts,
    /// Whether reading needs a token too.
    pub private: bool,
}

/// Lets a request through, with its [`Token`] if it needed one.
pub(crate) async fn guard(
    access: extract::State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (writes, path) = (!request.method().is_safe(), request.uri().path().to_owned());
    if let Err(failure) = access.hosts.admit(&request) {
        api::discard(request.into_body());
        return failure.answering(&path);
    }
    let is_public = !access.private || path == "/healthz" || path.starts_with("/static/");
    if is_public && !writes {
        return next.run(request).await;
    }
    let secret = request.headers().get(AUTHORIZATION).and_then(|header| secret(header, writes));
    match admit(&access.ledger, secret, writes).await {
        Ok(token) => {
            request.extensions_mut().insert(token);
            next.run(request).await
        }
        Err(failure) => {
            api::discard(request.into_body());
            let mut response = failure.answering(&path);
            if response.status() == StatusCode::UNAUTHORIZED {
                let challenge = if writes { "Bearer" } else { "Basic realm=\"Congruence\"" };
                let challenge = HeaderValue::from_static(challenge);
                response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
            }
            response
        }
    }
}

/// A browser sends a token as a Basic password, also for another site's form, so Basic may only read.
fn secret(header: &HeaderValue, writes: bool) -> Option<String> {
    let (scheme, rest) = header.to_str().ok()?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(rest.trim().to_owned()),
        "basic" if !writes => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?;
            let (user, password) = pair.split_once(':')?;
            Some(if password.is_empty() { user } else { password }.trim().to_owned())
        }
        _ => None,
    }
}

async fn admit(ledger: &Ledger, secret: Option<String>, writes: bool) -> Result<Token, Failure> {
    let denied = |why: &str| {
        let help = "`congruence token create NAME` on the server makes one";
        Failure::new(StatusCode::UNAUTHORIZED, format!("{why}\nhelp: {help}"))
    };
    let secret =
        secret.ok_or_else(|| denied("this needs a token, as `Authorization: Bearer TOKEN`"))?;
    let token = ledger.token(&secret).await?;
    let token = token.ok_or_else(|| denied("the token is not one of this server's"))?;
    let name = &token.grant.name;
    match token.ended(Timestamp::now()) {
        Some(how) => Err(denied(&format!("the token {name:?} is {how}"))),
        None if writes && token.grant.read_only => {
            Err(Failure::new(StatusCode::FORBIDDEN, format!("the token {name:?} is read-only")))
        }
        None => Ok(token),
    }
}
