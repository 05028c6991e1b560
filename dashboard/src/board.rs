//! The current cells as they stand at this moment: which are stale, waived or newly broken.

use std::collections::HashSet;
use std::sync::Arc;

use congruence_ledger::{Error, Standing};
use congruence_schema::{Change, RecordedCell, Refusal, Run};

use crate::news::{News, Since};
use crate::pages::wall::Walls;
use crate::state::{Current, State};

pub(crate) struct Board {
    pub current: Arc<Current>,
    standing: Standing,
    /// The watched files that could not be taken in.
    pub refused: Vec<Refusal>,
    pub walls: Walls,
    news: Arc<News>,
}

impl std::ops::Deref for Board {
    type Target = Standing;

    fn deref(&self) -> &Standing {
        &self.standing
    }
}

impl Board {
    /// The ledger only grows, so what `last` read of it holds until its size changes.
    pub(crate) async fn read(state: &State, last: Option<&Self>) -> Result<Self, Error> {
        let (ledger, refused) = (&state.ledger, state.refused());
        let size = ledger.size().await?;
        let (current, news) = match last {
            Some(last) if last.current.snapshot.size == size => {
                (last.current.clone(), last.news.clone())
            }
            _ => {
                let reader = last.map_or(ledger.clone(), |it| ledger.knowing(it.current.clone()));
                let current = Arc::new(Current::read(&reader).await?);
                let (reader, earlier) = (ledger.knowing(current.clone()), last.map(|it| &*it.news));
                let news = News::read(&current.snapshot, earlier, &reader).await?;
                (current, Arc::new(news))
            }
        };
        let collectors = ledger.collectors(&current.snapshot).await?;
        let (cells, flags) = (&current.snapshot.cells, news.flags.clone());
        let standing = Standing::new(cells, flags, &current.waivers, collectors);
        Ok(Self { news, refused, walls: Walls::default(), standing, current })
    }

    pub(crate) fn cells(&self) -> &[RecordedCell] {
        &self.current.snapshot.cells
    }

    /// How it is broken, or else how it differs from last night.
    pub(crate) fn change(&self, recorded: &RecordedCell) -> Option<&Change> {
        self.news.changes.get(&recorded.id).filter(|_| self.shows_change(recorded))
    }

    /// The runs without an end that are these cells' collectors' latest, or that measured a fresh one.
    pub(crate) fn unfinished(&self, cells: &[&RecordedCell]) -> Vec<&Run> {
        let hosts: HashSet<&str> = cells.iter().map(|it| &*it.cell.collector).collect();
        let latest =
            self.current.snapshot.runs.iter().filter(|it| hosts.contains(&*it.opening.collector));
        let is_open = |it: &&Run| it.finished_at.is_none();
        let has_fresh_cell =
            |run: &&Run| cells.iter().any(|it| it.cell.run == run.id && !self.is_stale(it));
        latest
            .filter(is_open)
            .chain(self.news.runs.values().filter(is_open).filter(has_fresh_cell))
            .collect()
    }

    pub(crate) fn since(&self) -> Option<Since> {
        self.news.since
    }
}
