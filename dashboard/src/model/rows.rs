//! One page of a table of cells, with all that its rows show.

use std::collections::{HashMap, HashSet};

use congruence_ledger::{Error, States};
use congruence_schema::{Change, Id, Member, Overview, RecordedCell};

use crate::model::chosen::Chosen;
use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;
use crate::model::sort::By;
use crate::model::texts::Texts;
use crate::model::window::Window;

const ROWS: usize = 50;

pub(crate) struct Rows<'a> {
    pub cells: Vec<RecordedCell>,
    pub window: Window,
    pub states: States<'a>,
    /// By key.
    pub changes: HashMap<Id, Change>,
    pub texts: Texts,
    /// Whether the ledger has several collectors.
    pub names_collector: bool,
}

impl<'a> Rows<'a> {
    /// Of the current cells that are chosen, given their overview.
    pub(crate) async fn current(chosen: Chosen<'a>, overview: &Overview) -> Result<Self, Error> {
        let Chosen { selection: &Selection { sort, page, .. }, live } = chosen;
        let window = Window::new(overview.cells() as usize, ROWS, page);
        let all_texts = Texts::current(live, |_| sort.by == By::Migration).await?;
        let ranked = chosen.ranked(
            overview,
            window.rows.clone(),
            |it| sort.bound(it),
            |it| sort.rank(it, &all_texts),
        );
        let cells = live.ledger.cells_at(&ranked.await?).await?;
        let names: HashSet<&str> = cells.iter().map(|it| it.cell.finding.name()).collect();
        let texts = Texts::current(live, |name| names.contains(name)).await?;
        Self::new(cells, window, texts, live).await
    }

    /// Of some of `all`, given as their [members](States::members).
    pub(crate) async fn among(
        all: &[RecordedCell],
        chosen: &[&Member],
        selection: &Selection,
        live: &'a LiveSnapshot,
    ) -> Result<Self, Error> {
        let (texts, mut chosen) = (Texts::among(all), chosen.to_vec());
        chosen.sort_by_cached_key(|it| selection.sort.rank(it, &texts));
        let window = Window::new(chosen.len(), ROWS, selection.page);
        let cells =
            chosen[window.rows.clone()].iter().map(|it| all[it.group.first as usize].clone());
        Self::new(cells.collect(), window, texts, live).await
    }

    async fn new(
        cells: Vec<RecordedCell>,
        window: Window,
        texts: Texts,
        live: &'a LiveSnapshot,
    ) -> Result<Self, Error> {
        let states = live.ledger.states(live, &Vec::from_iter(&cells)).await?;
        let changes = changes(&cells, &states, live).await?;
        let names_collector = live.latest_runs().nth(1).is_some();
        Ok(Self { cells, window, states, changes, texts, names_collector })
    }
}

/// How each of some cells is broken, or else how it differs from last night; by key.
pub(crate) async fn changes(
    cells: &[RecordedCell],
    states: &States<'_>,
    live: &LiveSnapshot,
) -> Result<HashMap<Id, Change>, Error> {
    let changed = Vec::from_iter(cells.iter().filter(|it| states.of(it).change().is_some()));
    if changed.is_empty() {
        return Ok(HashMap::new());
    }
    let found = live.ledger.changes_of(&live.ledger.turns_of(&changed).await?).await?;
    let mut found: HashMap<Id, Change> = found.into_iter().map(|(it, _)| (it.key, it)).collect();
    Ok(changed.iter().filter_map(|it| Some((it.key, found.remove(&it.key)?))).collect())
}
