//! The document around every page.

use axum::response::Html;
use leptos::prelude::*;

/// How often a page fetches itself again.
#[derive(Clone, Copy)]
pub(crate) enum Refresh {
    Never,
    Steady,
    /// While cells are arriving.
    Eager,
}

pub(crate) struct Page {
    title: String,
    refresh: Refresh,
    wall: bool,
}

impl Page {
    pub(crate) fn new(title: &str, refresh: Refresh) -> Self {
        Self { title: format!("{title} · Congruence"), refresh, wall: false }
    }

    /// Scaled to fill a screen that nobody stands at.
    pub(crate) fn on_the_wall(self) -> Self {
        Self { wall: true, ..self }
    }

    pub(crate) fn render<V: IntoView>(self, content: impl FnOnce() -> V) -> Html<String> {
        let seconds = match self.refresh {
            Refresh::Never => None,
            Refresh::Steady => Some("10"),
            Refresh::Eager => Some("2"),
        };
        // Leptos does not escape what is inside <noscript>, so nothing of a user's may go there.
        let reload = seconds.map(|_| view! { <noscript inner_html=r#"<meta http-equiv="refresh" content="10">"#></noscript> });
        let html = Owner::new().with(|| {
            view! {
                <html lang="en" class=if self.wall { "wall" } else { "desk" }>
                    <head>
                        <meta charset="utf-8" />
                        <meta name="viewport" content="width=device-width, initial-scale=1" />
                        <title>{self.title}</title>
                        <link rel="icon" href="/static/icon.svg" />
                        <link rel="stylesheet" href="/static/style.css" />
                        <script defer src="/static/live.js"></script>
                        {reload}
                    </head>
                    <body>
                        <p id="offline" role="alert" hidden></p>
                        <header class="bar">
                            <a class="brand" href="/"><img src="/static/icon.svg" alt="" />"Congruence"</a>
                            <nav>
                                <a href="/">"Matrix"</a>
                                <a href="/wall">"Wall"</a>
                                <a href="/api/v1/matrix">"JSON"</a>
                            </nav>
                        </header>
                        <main id="live" data-refresh=seconds>{content()}</main>
                    </body>
                </html>
            }
            .to_html()
        });
        Html(format!("<!DOCTYPE html>{html}"))
    }
}
