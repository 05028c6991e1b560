//! The current cells as they stand at this moment: which are stale, waived or newly broken.

use std::collections::HashSet;
use std::sync::Arc;

use congruence_ledger::Error;
use congruence_schema::{
    Change, CollectorState, Deadlines, Id, RecordedCell, Refusal, Run, WaiverStanding,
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
    deadlines: Deadlines,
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
                let current = Arc::new(Current::read(&reader).await?);
                let (reader, earlier) = (ledger.knowing(current.clone()), last.map(|it| &*it.news));
                let news = News::read(&current.snapshot, earlier, &reader).await?;
                (current, Arc::new(news))
            }
        };
        let collectors = ledger.collectors(&current.snapshot).await?;
        let waivers = current.waivers();
        let now = Timestamp::now();
        Ok(Self {
            news,
            refused,
            walls: Walls::default(),
            now,
            deadlines: Deadlines::new(&collectors, now),
            waived: WaiverStanding::covered(&waivers),
            current,
            collectors,
            waivers,
        })
    }

    pub(crate) fn cells(&self) -> &[RecordedCell] {
        &self.current.snapshot.cells
    }

    /// Whether its collector should have measured it again by now, or has tried and could not.
    pub(crate) fn is_stale(&self, RecordedCell { id, cell, .. }: &RecordedCell) -> bool {
        self.deadlines.is_overdue(cell) || self.news.left_behind.contains(id)
    }

    pub(crate) fn is_waived(&self, recorded: &RecordedCell) -> bool {
        self.waived.contains(&recorded.id)
    }

    /// How it is broken, or else how it differs from last night. That is news until its cell is stale.
    pub(crate) fn change(&self, recorded: &RecordedCell) -> Option<&Change> {
        let item = self.news.of(recorded.id).filter(|it| it.broke || !self.is_stale(recorded));
        item.map(|it| &it.change)
    }

    /// Whether it got worse or came in red, and has been neither mended nor waived.
    pub(crate) fn is_broken(&self, recorded: &RecordedCell) -> bool {
        self.news.of(recorded.id).is_some_and(|it| it.broke) && !self.is_waived(recorded)
    }

    /// Whether that happened since last night.
    pub(crate) fn broke(&self, recorded: &RecordedCell) -> bool {
        self.news.of(recorded.id).is_some_and(|it| it.is_recent)
            && self.is_broken(recorded)
            && !self.deadlines.is_overdue(&recorded.cell)
    }

    /// Whether it fails, and is neither waived nor a standing finding about the platform.
    pub(crate) fn is_loud(&self, recorded: &RecordedCell) -> bool {
        (recorded.is_alarming() && !self.is_waived(recorded))
            || (recorded.is_failing() && self.is_broken(recorded))
    }

    pub(crate) fn is_platform_finding(&self, recorded: &RecordedCell) -> bool {
        recorded.is_platform_finding() && !self.is_broken(recorded)
    }

    /// Greatest for the cell that most needs looking at.
    pub(crate) fn urgency(&self, it: &RecordedCell) -> impl Ord + use<> {
        (self.broke(it), self.is_loud(it), self.is_broken(it), it.is_failing(), it.severity())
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
