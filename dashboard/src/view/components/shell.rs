//! The document around every page.

use axum::response::Html;
use leptos::prelude::*;

use crate::view::assets;

/// The pages that every page links to.
const SECTIONS: [(&str, &str); 5] = [
    ("/", "Matrix"),
    ("/runs", "Runs"),
    ("/diff", "Diff"),
    ("/collectors", "Collectors"),
    ("/wall", "Wall"),
];

/// How often a page fetches itself again.
#[derive(Clone, Copy)]
pub(crate) enum Refresh {
    Never,
    Steady,
    /// While cells are arriving.
    Eager,
}

pub(crate) struct Page {
    pub title: String,
    pub refresh: Refresh,
    /// What a refresh fetches, if not the same URL.
    pub next: Option<String>,
    /// `desk`, or `wall` to scale it to a screen that nobody stands at.
    pub class: &'static str,
}

impl Page {
    /// A page whose title is one of the [`SECTIONS`] is marked there.
    pub(crate) fn new(title: &str, refresh: Refresh) -> Self {
        Self { title: title.to_owned(), refresh, next: None, class: "desk" }
    }

    pub(crate) fn render<V: IntoAny>(self, content: impl FnOnce() -> V) -> Html<String> {
        let html = Owner::new().with(|| self.around(content().into_any()).to_html());
        Html(format!("<!DOCTYPE html>{html}"))
    }

    fn around(self, content: AnyView) -> AnyView {
        let seconds = match self.refresh {
            Refresh::Never => None,
            Refresh::Steady => Some("10"),
            Refresh::Eager => Some("2"),
        };
        // Leptos does not escape what is inside <noscript>, so nothing of a user's may go there.
        let reload = seconds.map(|_| view! { <noscript inner_html=r#"<meta http-equiv="refresh" content="10">"#></noscript> });
        let section = |(href, name): (&'static str, &'static str)| {
            view! { <a href=href aria-current=(name == self.title).then_some("page")>{name}</a> }
        };
        let sections = SECTIONS.map(section).collect_view();
        view! {
            <html lang="en" class=self.class>
                <head>
                    <meta charset="utf-8" />
                    <meta name="viewport" content="width=device-width, initial-scale=1" />
                    <title>{format!("{} · Congruence", self.title)}</title>
                    <link rel="icon" href="/static/icon.svg" />
                    <link rel="stylesheet" href="/static/style.css" />
                    <script src="/static/theme.js"></script>
                    <script type="module" src="/static/live.js"></script>
                    {reload}
                </head>
                <body>
                    <p id="offline" role="alert" hidden></p>
                    <header class="bar">
                        <a class="skip" href="#live">"Skip to the content"</a>
                        <a class="brand" href="/"><img src="/static/icon.svg" alt="" />"Congruence"</a>
                        <nav aria-label="Pages">{sections}</nav>
                        <button id="theme" type="button" aria-label="Switch between light and dark" title="Light or dark">"◐"</button>
                    </header>
                    <main id="live" data-refresh=seconds data-next=self.next data-assets=assets::version()>{content}</main>
                    <p id="spoken" class="unseen" role="status"></p>
                </body>
            </html>
        }
        .into_any()
    }
}

/// The top of a page: its title, a line about it, and what can be done with it.
pub(crate) fn lead(title: &str, about: impl IntoAny, actions: impl IntoAny) -> AnyView {
    view! {
        <section class="lead titled">
            <h1>{title.to_owned()}</h1>
            <p>{about.into_any()}</p>
            <div class="actions">{actions.into_any()}</div>
        </section>
    }
    .into_any()
}

/// A command to run, with a button that copies it.
pub(crate) fn command(line: String) -> AnyView {
    let label = format!("Copy {line}");
    view! { <p class="command"><code>{line}</code><button type="button" data-copy aria-label=label>"Copy"</button></p> }
        .into_any()
}

/// What a ledger with nothing in it needs next.
pub(crate) fn next_step() -> AnyView {
    let step =
        |what: &'static str, line: &str| view! { <li><p>{what}</p>{command(line.to_owned())}</li> };
    view! {
        <section class="empty">
            <h1>"No cells yet"</h1>
            <p>"Run one of these beside this ledger. The page fills in by itself."</p>
            <ul>
                {step("Measure the built-in kernels on this machine.", "congruence collect")}
                {step("Write a config for your own kernels, and then collect.", "congruence init")}
                {step("Take in results from elsewhere.", "congruence import congruence_status.json")}
                {step("Make a token, so that another host can push here.", "congruence token create NAME")}
            </ul>
        </section>
    }
    .into_any()
}
