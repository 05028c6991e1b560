//! The handler of each URL, and the state that handlers share.

pub(crate) mod api;
pub(crate) mod drawn;
pub(crate) mod failure;
pub(crate) mod latest;
pub(crate) mod pages;
pub(crate) mod state;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Redirect;
use axum::routing::get;

use self::state::State;
use crate::view::assets::ASSETS;

pub(crate) fn all(state: State) -> Router {
    let assets = ASSETS.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        router.route(&format!("/static/{name}"), get(([(CONTENT_TYPE, kind)], text)))
    });
    assets
        .route("/", get(pages::matrix::page))
        .route("/dashboard", get(Redirect::permanent("/")))
        .route("/wall", get(pages::wall::page))
        .route("/op/{op}", get(pages::op::page))
        .route("/cell/{id}", get(pages::cell::page))
        .route("/runs", get(pages::runs::page))
        .route("/runs/{id}", get(pages::run::page))
        .route("/diff", get(pages::diff::page))
        .route("/collectors", get(pages::collectors::page))
        .merge(api::router())
        .fallback(failure::no_such_route)
        .with_state(state)
}
