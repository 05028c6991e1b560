//! The current cells as they stand at this moment: which are stale, waived or newly broken.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use congruence_ledger::Error;
use congruence_schema::{
    Change, CollectorState, Id, RecordedCell, Refusal, Run, STALE_AFTER, WaiverStanding,
    WaiverState,
};
use jiff::Timestamp;

use crate::news::{News, Since};
use crate::pages::wall::Walls;
use crate::state::{Current, State};

pub(crate) struct Board {
    pub current: Arc<Current>,
    pub collectors: Vec<CollectorState>,
    pub waivers: Vec<WaiverStanding>,
    pub now: Timestamp,
    /// The watched files that could not be taken in.
    pub refused: Vec<Refusal>,
    pub walls: Walls,
    news: Arc<News>,
    stale_before: HashMap<String, Timestamp>,
    waived: HashSet<Id>,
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
                let current = Current::read(&reader).await?;
                let reader = last.map_or(ledger.clone(), |it| ledger.knowing(it.news.clone()));
                let news = News::read(&current.snapshot.cells, &reader).await?;
                (Arc::new(current), Arc::new(news))
            }
        };
        let collectors = ledger.collectors(&current.snapshot).await?;
        let waivers = current.waivers();
        let active = waivers.iter().filter(|it| it.state == WaiverState::Active);
        Ok(Self {
            news,
            refused,
            walls: Walls::default(),
            now: Timestamp::now(),
            stale_before: collectors.iter().map(|it| (it.name.clone(), it.stale_before)).collect(),
            waived: active.filter_map(|it| it.cell).collect(),
            current,
            collectors,
            waivers,
        })
    }

    pub(crate) fn cells(&self) -> &[RecordedCell] {
        &self.current.snapshot.cells
    }

    /// Whether its collector should have measured it again by now, or has tried and could not.
    /// A claim follows no schedule.
    pub(crate) fn is_stale(&self, RecordedCell { id, cell, .. }: &RecordedCell) -> bool {
        let due = self.stale_before.get(&cell.collector).filter(|_| cell.finding.claim().is_none());
        cell.measured_at < due.copied().unwrap_or(self.now - STALE_AFTER)
            || self.news.left_behind.contains_key(id)
    }

    pub(crate) fn is_waived(&self, recorded: &RecordedCell) -> bool {
        self.waived.contains(&recorded.id)
    }

    /// How it differs from last night. A change is news until its cell is stale.
    pub(crate) fn change(&self, recorded: &RecordedCell) -> Option<&Change> {
        self.news.of(recorded.id).filter(|_| !self.is_stale(recorded))
    }

    /// Whether it got worse since last night or came in red, and nobody has waived it.
    pub(crate) fn broke(&self, recorded: &RecordedCell) -> bool {
        let is_bad = |it: &Change| it.is_worse() || (it.before.is_none() && recorded.is_failing());
        self.change(recorded).is_some_and(is_bad) && !self.is_waived(recorded)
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
