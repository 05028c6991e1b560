//! The current cells as they stand at this moment, rolled up. A cell is unpacked only to be shown.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use congruence_ledger::{Error, Ledger, Rollups, SectionGroups};
use congruence_numerics::Op;
use congruence_schema::{
    Group, Id, Matrix, Overview, RecordedCell, Refusal, Run, ShardGroup, UnknownName,
};
use parking_lot::Mutex;

/// The most unpacked cells that are kept. The whole matrix leads to about 2,000.
const KEPT: usize = 6_000;

/// Cells by their places in the ledger.
pub(crate) type Unpacked = HashMap<i64, Arc<RecordedCell>>;

#[derive(derive_more::Deref)]
pub(crate) struct LiveSnapshot {
    #[deref]
    rollups: Rollups,
    pub ledger: Ledger,
    pub incomplete_groups: Vec<ShardGroup>,
    /// The watched files that could not be taken in.
    pub refused: Vec<Refusal>,
    matrix: OnceLock<Matrix>,
    /// An entry never changes, so each reading hands these on to the next.
    unpacked: Arc<Mutex<Unpacked>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Since {
    LastNight,
    /// The ledger does not reach back to last night.
    FirstRun,
}

impl LiveSnapshot {
    /// It goes on from the `last` reading.
    pub(crate) async fn read(
        ledger: &Ledger,
        refused: Vec<Refusal>,
        last: Option<&Self>,
    ) -> Result<Self, Error> {
        let rollups = ledger.rollups(last.map(|it| &it.rollups)).await?;
        let incomplete_groups = match last.filter(|it| it.size == rollups.size) {
            Some(last) => last.incomplete_groups.clone(),
            None => ledger.incomplete_groups().await?,
        };
        let (ledger, matrix) = (ledger.clone(), OnceLock::new());
        let unpacked = last.map(|it| it.unpacked.clone()).unwrap_or_default();
        Ok(Self { rollups, ledger, incomplete_groups, refused, matrix, unpacked })
    }

    pub(crate) fn matrix(&self) -> &Matrix {
        self.matrix.get_or_init(|| Matrix::of_groups(&self.overview.by_op, Op::names()))
    }

    /// What changes are counted from, unless nothing has been measured twice.
    pub(crate) fn since(&self) -> Option<Since> {
        let all = || self.overview.by_host.iter();
        match all().map(|it| it.oldest).min().zip(all().map(|it| it.newest).max()) {
            _ if !self.breaks.has_repeats() => None,
            Some(span) if self.breaks.has_night_before(span.into()) => Some(Since::LastNight),
            _ => Some(Since::FirstRun),
        }
    }

    /// Checks that an op is in the catalogue or in the ledger.
    pub(crate) fn check_op(&self, name: &str) -> Result<(), UnknownName> {
        let is_recorded = self.overview.by_op.iter().any(|it| it.kind.op.as_deref() == Some(name));
        if is_recorded { Ok(()) } else { name.parse::<Op>().map(drop) }
    }

    /// The unfinished runs that matter to some cells: a collector's latest, or one with a fresh cell.
    pub(crate) fn unfinished(&self, chosen: &Overview) -> Vec<&Run> {
        let hosts: HashSet<&str> = chosen.by_host.iter().map(|it| &*it.place.collector).collect();
        let fresh = chosen.by_host.iter().filter(|it| !it.state.is_stale());
        let fresh: HashSet<Id> = fresh.map(|it| it.place.run).collect();
        let is_open =
            |it: &&Run| it.finished_at.is_none() && hosts.contains(&*it.opening.collector);
        let with_fresh_cells = self.open_runs().filter(|run| fresh.contains(&run.id));
        self.latest_runs().filter(is_open).chain(with_fresh_cells).collect()
    }

    /// The cells at these places in the ledger.
    pub(crate) async fn unpack(&self, places: Vec<i64>) -> Result<Unpacked, Error> {
        let (mut found, mut lacking) = (Unpacked::new(), Vec::new());
        for place in places {
            match self.unpacked.lock().get(&place) {
                Some(cell) => drop(found.insert(place, cell.clone())),
                None => lacking.push(place),
            }
        }
        if !lacking.is_empty() {
            let cells = self.ledger.cells_at(&lacking).await?.into_iter().map(Arc::new);
            found.extend(lacking.into_iter().zip(cells));
            let mut kept = self.unpacked.lock();
            if kept.len() > KEPT {
                kept.clear();
            }
            kept.extend(found.iter().take(KEPT).map(|(place, cell)| (*place, cell.clone())));
        }
        Ok(found)
    }

    /// The current cells of the groups that a test admits, whole and in order. They must be few.
    /// With a collector, no other's groups are looked at.
    pub(crate) async fn cells_where(
        &self,
        collector: Option<&str>,
        admits: impl Fn(&Group) -> bool,
    ) -> Result<Vec<RecordedCell>, Error> {
        let admitted = |it: &SectionGroups| it.groups.iter().any(&admits).then_some(it.id);
        let sections: Vec<Id> = match collector {
            Some(name) => self.sections_of(name).filter_map(admitted).collect(),
            None => self.sections().filter_map(admitted).collect(),
        };
        let members = self.ledger.members(self, &sections).await?;
        let groups = members.into_iter().map(|it| it.group).filter(&admits);
        let mut places = Vec::from_iter(groups.map(|it| it.first));
        places.sort_unstable();
        self.ledger.cells_at(&places).await
    }
}
