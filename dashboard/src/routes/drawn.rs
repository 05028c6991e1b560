//! The walls and matrices of one reading. Every viewer of one URL gets the same page, so it is drawn once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Bytes;
use axum::response::Html;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::model::chosen::Chosen;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;
use crate::routes::failure::Failure;
use crate::routes::pages::{matrix, wall};
use crate::routes::state::{State, on_own_thread};

/// How many pages with different URLs are kept.
const KEPT: usize = 16;

type Query = Vec<(String, String)>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Which {
    Wall,
    Matrix,
}

#[derive(Default)]
pub(crate) struct Drawn(Mutex<Vec<Arc<Drawing>>>);

struct Drawing {
    which: Which,
    query: Query,
    page: OnceCell<Bytes>,
    /// Whether any viewer has asked for it.
    seen: AtomicBool,
}

pub(crate) async fn page(state: State, which: Which, query: Query) -> Result<Html<Bytes>, Failure> {
    let live = state.live().await?;
    let drawing = live.drawn.of(which, query);
    drawing.seen.store(true, Ordering::Relaxed);
    let draw = async || {
        let (drawing, is_slow) = (drawing.clone(), drawing.is_slow(&live));
        let places = if is_slow { &state.scans } else { &state.cell_pages };
        let place = places.clone().acquire_owned().await;
        on_own_thread(async move {
            let _place = place;
            drawing.draw(&live).await
        })
        .await
    };
    Ok(Html(drawing.page.get_or_try_init(draw).await?.clone()))
}

impl Drawn {
    /// Draws ahead of time the pages that an earlier reading's viewers had. A slow one is left to its
    /// viewers, since it would hold up all the others.
    pub(crate) async fn prepare_like(&self, earlier: &Self, live: &LiveSnapshot) {
        let earlier = earlier.0.lock().clone();
        for it in earlier.iter().filter(|it| it.seen.load(Ordering::Relaxed) && !it.is_slow(live)) {
            // One that can no longer be drawn tells its viewer why.
            let _ =
                self.of(it.which, it.query.clone()).page.get_or_try_init(|| it.draw(live)).await;
        }
    }

    fn of(&self, which: Which, query: Query) -> Arc<Drawing> {
        let mut all = self.0.lock();
        if let Some(known) = all.iter().find(|it| it.which == which && it.query == query) {
            return known.clone();
        }
        let new = Arc::new(Drawing { which, query, page: OnceCell::new(), seen: false.into() });
        if all.len() < KEPT {
            all.push(new.clone());
        }
        new
    }
}

impl Drawing {
    /// Whether it may have to look at every current cell.
    fn is_slow(&self, live: &LiveSnapshot) -> bool {
        let selection = Selection::parse(&self.query, live.overview.both());
        selection.is_ok_and(|it| {
            it.splits_groups() || (self.which == Which::Matrix && !it.sort.has_bounds())
        })
    }

    async fn draw(&self, live: &LiveSnapshot) -> Result<Bytes, Failure> {
        let selection = &Selection::parse(&self.query, live.overview.both())?;
        let Html(page) = match self.which {
            Which::Wall => wall::drawn(Chosen { selection, live }).await?,
            Which::Matrix => matrix::drawn(Chosen { selection, live }).await?,
        };
        Ok(page.into())
    }
}
