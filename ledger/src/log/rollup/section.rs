//! One collector's keys of one op, or all its claims. No cell outside a section can replace, break or
//! mend one inside, so a push reads and writes only the sections of its own cells.

use std::collections::{HashMap, HashSet};

use congruence_schema::{
    Apart, Baselines, CaseFacts, Cell, Group, Hash, Id, Member, Merger, RecordedCell, left_behind,
    on_the_matrix,
};
use jiff::SignedDuration;
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, SqliteConnection};

use super::pack::{Interner, decode, encode, pack};
use crate::store::rows::{self, fixed};
use crate::store::{Codec, Problem};

/// The id of the section that a cell belongs to.
pub(crate) fn section_of(cell: &Cell) -> Id {
    let (collector, name) = (cell.collector.as_bytes(), cell.section_name());
    Hash::of_parts([&(collector.len() as u64).to_le_bytes(), collector, name.as_bytes()]).id()
}

pub(crate) struct Section {
    collector: String,
    name: String,
    pub changed: i64,
    /// By key.
    pub latest: HashMap<Id, Latest>,
    pub baselines: Baselines,
}

/// The latest cell of a key.
pub(crate) struct Latest {
    pub member: Member,
    /// How far its collector's clock was behind, in microseconds.
    pub lag: i64,
    /// False once a cell of another key has replaced it.
    pub is_shown: bool,
}

/// A row of `sections`.
#[derive(Debug, PartialEq, FromRow)]
pub(crate) struct SectionRow {
    pub id: Vec<u8>,
    pub collector: String,
    pub name: String,
    pub changed: i64,
    pub cells: i64,
    pub groups: Vec<u8>,
    pub members: Vec<u8>,
    pub baselines: Vec<u8>,
}

impl Section {
    /// The empty section that this cell begins.
    pub(super) fn for_cell(cell: &Cell) -> Self {
        let (collector, name) = (cell.collector.clone(), cell.section_name());
        Self {
            collector,
            name,
            changed: 0,
            latest: HashMap::new(),
            baselines: Baselines::default(),
        }
    }

    pub(super) fn read(row: &SqliteRow) -> Result<(Id, Self), Problem> {
        let SectionRow { id, collector, name, changed, members, baselines, .. } =
            SectionRow::from_row(row)?;
        let latest = unpack_latest(&members, &mut Interner::default())?;
        let latest = latest.map(|it| (it.member.case.key, it)).collect();
        Ok((
            Id(fixed(&id)?),
            Self { collector, name, changed, latest, baselines: decode(&baselines)? },
        ))
    }

    /// Works out which of its cells are on the matrix, and how each stands.
    pub(super) async fn settle(
        &mut self,
        db: &mut SqliteConnection,
        codec: &Codec,
    ) -> Result<(), Problem> {
        let rivals = self.rivals(db, codec).await?;
        let mut replaced: HashSet<Id> = rivals.iter().map(|it| it.id).collect();
        let shown = on_the_matrix(rivals);
        shown.iter().for_each(|it| _ = replaced.remove(&it.id));
        let left = left_behind(&shown);
        for (&key, Latest { member, is_shown, .. }) in &mut self.latest {
            let Group { state, lead, .. } = &mut member.group;
            let turn = self.baselines.mark(key, state).filter(|it| it.broke);
            lead.broken_by = turn.map(|it| it.after).filter(|&after| after != lead.id);
            state.left_behind |= left.contains(&lead.id);
            *is_shown = !replaced.contains(&lead.id);
        }
        Ok(())
    }

    /// The cells that a cell of another key may replace or leave behind, whole and in order: the
    /// claims, and those that share a backend with an absence.
    async fn rivals(
        &self,
        db: &mut SqliteConnection,
        codec: &Codec,
    ) -> Result<Vec<RecordedCell>, Problem> {
        let groups = || self.latest.values().map(|it| &it.member.group);
        let absent = Vec::from_iter(groups().filter(|it| it.kind.is_absence));
        let has_rival = |group: &Group| {
            let shares = |other: &Group| {
                other.kind.backend == group.kind.backend && other.lead.id != group.lead.id
            };
            group.is_claimed()
                || absent.iter().any(|it| shares(it))
                || (group.kind.is_absence && groups().any(shares))
        };
        let mut rivals =
            Vec::from_iter(self.latest.values().filter(|it| has_rival(&it.member.group)));
        rivals.sort_by_key(|it| it.member.group.first);
        let places = Vec::from_iter(rivals.iter().map(|it| it.member.group.first));
        let cells = rows::cells_at(db, codec, &places).await?.into_iter().zip(rivals);
        let dated = |(cell, latest): (RecordedCell, &Latest)| RecordedCell {
            clock_lag: SignedDuration::from_micros(latest.lag),
            ..cell
        };
        Ok(cells.map(dated).collect())
    }

    /// It must have been settled.
    pub(crate) fn row(&self, id: Id) -> SectionRow {
        let mut latest = Vec::from_iter(self.latest.values());
        latest.sort_by_key(|it| it.member.group.first);
        let shown = latest.iter().filter(|it| it.is_shown).map(|it| &it.member.group);
        let members =
            latest.iter().map(|it| (&it.member.group, (&it.member.case, it.lag, it.is_shown)));
        SectionRow {
            id: id.0.to_vec(),
            collector: self.collector.clone(),
            name: self.name.clone(),
            changed: self.changed,
            cells: shown.clone().count() as i64,
            groups: pack(Merger::all(Apart::Both, shown).iter().map(|it| (it, ()))),
            members: pack(members),
            baselines: encode(&self.baselines),
        }
    }
}

/// Reads the column `members`.
pub(crate) fn unpack_latest(
    bytes: &[u8],
    interner: &mut Interner,
) -> Result<impl Iterator<Item = Latest> + use<>, Problem> {
    let all = interner.unpack::<(CaseFacts, i64, bool)>(bytes)?.into_iter();
    Ok(all.map(|(group, (case, lag, is_shown))| Latest {
        member: Member { group, case },
        lag,
        is_shown,
    }))
}
