//! How given cells stand: whether each is current, stale, waived or broken.

use std::collections::{BTreeMap, HashMap};

use congruence_schema::{CellState, Id, Member, RecordedCell};
use serde_json::json;

use crate::log::rebuild::replayed;
use crate::log::rollup::section::{Section, section_of};
use crate::log::rollup::{Rollup, is_rolled_up};
use crate::{Error, Ledger, Standing};

/// How many sections are unpacked at once.
const HELD: usize = 256;

/// How the cells that were asked about stand.
#[derive(Debug)]
pub struct States<'a> {
    standing: &'a Standing,
    /// The current cell of each of their keys that has one.
    current: HashMap<Id, Member>,
}

impl Ledger {
    /// As of the moment of `standing`.
    pub async fn states<'a>(
        &self,
        standing: &'a Standing,
        cells: &[&RecordedCell],
    ) -> Result<States<'a>, Error> {
        Ok(States { standing, current: self.current_members(cells).await? })
    }

    /// The current cells of these keys.
    pub async fn current_with_keys(&self, keys: &[Id]) -> Result<Vec<RecordedCell>, Error> {
        let query = sqlx::query(
            "SELECT entries.* FROM json_each(?) JOIN current ON current.key = unhex(value)
             JOIN entries USING (seq)",
        );
        let mut cells = self.select_cells(query.bind(json!(keys).to_string())).await?;
        let current = self.current_members(&Vec::from_iter(&cells)).await?;
        cells.retain(|it| current.contains_key(&it.key));
        Ok(cells)
    }

    async fn current_members(&self, cells: &[&RecordedCell]) -> Result<HashMap<Id, Member>, Error> {
        let mut current = HashMap::new();
        self.in_sections(cells, |at, section| {
            let latest = section.latest.get(&cells[at].key).filter(|it| it.is_shown);
            current.extend(latest.map(|it| (cells[at].key, it.member.clone())));
        })
        .await?;
        Ok(current)
    }

    /// Visits the section of each cell, with that cell's place in the list. A file of an older format
    /// has no sections, so they are worked out from its entries.
    pub(crate) async fn in_sections(
        &self,
        cells: &[&RecordedCell],
        mut visit: impl FnMut(usize, &Section),
    ) -> Result<(), Error> {
        let mut homes = BTreeMap::<Id, Vec<usize>>::new();
        for (at, it) in cells.iter().enumerate() {
            homes.entry(section_of(&it.cell)).or_default().push(at);
        }
        if homes.is_empty() {
            return Ok(());
        }
        self.guarded(async {
            let db = &mut *self.pool.begin().await?;
            let is_stored = is_rolled_up(db).await?;
            let mut rollup =
                if is_stored { Rollup::default() } else { replayed(db, &self.codec).await? };
            for some in Vec::from_iter(homes).chunks(HELD) {
                if is_stored {
                    rollup.load_sections(db, some.iter().map(|(id, _)| *id).collect()).await?;
                }
                for (id, places) in some {
                    let Some(section) = rollup.sections.remove(id) else { continue };
                    places.iter().for_each(|&at| visit(at, &section));
                }
            }
            Ok(())
        })
        .await
    }
}

impl States<'_> {
    /// The id of the current cell of its key.
    pub fn current(&self, recorded: &RecordedCell) -> Option<Id> {
        self.current.get(&recorded.key).map(|it| it.group.lead.id)
    }

    /// Whether the matrix shows it.
    pub fn is_current(&self, recorded: &RecordedCell) -> bool {
        self.current(recorded) == Some(recorded.id)
    }

    /// A cell that is not current has an age, and is neither broken nor waived.
    pub fn of(&self, recorded: &RecordedCell) -> CellState {
        let current = self.current.get(&recorded.key).filter(|it| it.group.lead.id == recorded.id);
        let mut state = current.map_or_else(|| CellState::of(recorded), |it| it.group.state);
        let cell = &recorded.cell;
        state.waived = current.is_some() && self.standing.covers(recorded);
        state.age =
            self.standing.age(&cell.collector, cell.finding.claim().is_some(), cell.measured_at);
        state
    }

    /// The cells as members, each with its place in the list for its place in the ledger.
    pub fn members<'a>(&self, cells: impl IntoIterator<Item = &'a RecordedCell>) -> Vec<Member> {
        let member = |(recorded, seq)| {
            let mut member = Member::of(recorded, seq);
            member.group.state = self.of(recorded);
            member
        };
        cells.into_iter().zip(0..).map(member).collect()
    }
}
