//! Roll-ups: cells that every count and tile treats alike, as one row.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AccuracyClass, Axis, Backend, CellState, Dtype, Fields, Flag, Id, RecordedCell, Severity,
    Suite, Summary, Variant,
};

/// What was checked and what came of it, without the case or the host.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kind {
    /// The op, unless the kernel is unmapped.
    pub op: Option<String>,
    /// The kernel's name.
    pub kernel: String,
    /// Nothing for a migration cell.
    pub backend: Option<Backend>,
    /// A built-in kernel's form.
    pub variant: Option<Variant>,
    /// A migration cell's generator.
    pub generator: Option<String>,
    /// A runtime cell's oracle.
    pub oracle: Option<String>,
    /// The status, as JSON spells it.
    pub status: String,
    /// The tolerance that it was held to.
    pub tolerance: Option<String>,
    /// Its first cause.
    pub cause: Option<String>,
    /// Whether the device emulates a GPU.
    pub software_device: bool,
    /// Whether it says that its kernel reached no device.
    pub is_absence: bool,
    /// An absence's reason.
    pub reason: Option<String>,
    /// The file that claims it, unless it was measured here.
    pub claim_source: Option<String>,
    /// Whether it has no time.
    pub age_unknown: bool,
}

/// Where and in which run a cell was measured.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The collector's name.
    pub collector: String,
    /// The run.
    pub run: Id,
    /// The device model.
    pub device: Option<String>,
    /// The driver and its version.
    pub driver: Option<String>,
}

/// What adds up over cells.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counts {
    /// Without its times, so that hosts with equal results can share one.
    summary: Summary,
    /// The cells that are flagged `under_exercised`.
    pub few: u64,
    /// The cells that are flagged `population_unknown`.
    pub uncounted: u64,
    /// A bit for each of [`Dtype::ALL`] that a cell has.
    dtypes: u64,
    /// The greatest ULP distance.
    pub max_ulp: Option<u64>,
    /// Whether a NaN differs.
    pub has_nan: bool,
}

/// The cell of a group to look at first. Of two, the greater leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lead {
    /// As [`RecordedCell::severity`].
    pub severity: Severity,
    /// Its place in the ledger.
    pub seq: i64,
    /// Its id.
    pub id: Id,
    /// Where a later cell has broken its key and left it current, that cell.
    pub broken_by: Option<Id>,
}

/// One or more cells.
#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    /// What they check.
    pub kind: Arc<Kind>,
    /// Where they were measured.
    pub place: Arc<Place>,
    /// How each of them stands.
    pub state: CellState,
    /// Their figures.
    pub counts: Arc<Counts>,
    /// The earliest `measured_at`.
    pub oldest: Timestamp,
    /// The latest.
    pub newest: Timestamp,
    /// The place in the ledger of the first.
    pub first: i64,
    /// The one to look at first.
    pub lead: Lead,
}

/// One cell: its group of one, and what else it can be found or sorted by.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// Its lead is this cell.
    pub group: Group,
    /// What tells it from the others of its kind.
    pub case: CaseFacts,
}

/// What differs between the cells of one group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseFacts {
    /// The cell's key.
    pub key: Id,
    /// Its element type.
    pub dtype: Option<Dtype>,
    /// Its suite.
    pub suite: Option<Suite>,
    /// Its shape.
    pub shape: Option<String>,
    /// How many floats it compared.
    pub floats: Option<u64>,
    /// Its accuracy class.
    pub accuracy: Option<AccuracyClass>,
    /// Its owner, causes, flags and notes, for a search.
    pub words: String,
}

impl Member {
    /// Of a fresh cell with no history, at this place in the ledger.
    pub fn of(recorded: &RecordedCell, seq: i64) -> Self {
        let (runtime, verdict) = (recorded.runtime(), recorded.verdict());
        let mut words = Vec::from_iter(verdict.and_then(|it| it.owner.as_deref()));
        words.extend(verdict.iter().flat_map(|it| &it.causes).map(|it| it.cause.as_str()));
        words.extend(verdict.iter().flat_map(|it| &it.flags).map(|it| it.as_str()));
        let notes = recorded.cell.finding.claim().map(|it| [&it.diagnosis, &it.note]);
        words.extend(notes.into_iter().flatten().filter_map(Option::as_deref));
        let case = CaseFacts {
            key: recorded.key,
            dtype: runtime.and_then(|it| it.dtype),
            suite: runtime.and_then(|it| it.suite),
            shape: runtime.and_then(|it| it.shape.clone()),
            floats: verdict.and_then(|it| it.total_floats),
            accuracy: verdict.map(|it| it.accuracy_class),
            words: words.join(" "),
        };
        Self { group: Group::of(recorded, seq), case }
    }
}

impl Group {
    /// Of one fresh cell with no history, at this place in the ledger.
    pub fn of(recorded: &RecordedCell, seq: i64) -> Self {
        let RecordedCell { id, cell, .. } = recorded;
        let (finding, runtime, verdict) = (&cell.finding, recorded.runtime(), recorded.verdict());
        let kind = Kind {
            op: finding.op().map(str::to_owned),
            kernel: finding.kernel().to_owned(),
            backend: runtime.map(|it| it.backend),
            variant: runtime.and_then(|it| it.variant),
            generator: finding.migration().map(|it| it.generator.clone()),
            oracle: runtime.map(|it| it.oracle.clone()),
            status: finding.status().to_owned(),
            tolerance: verdict.and_then(|it| it.tolerance.clone()),
            cause: verdict.and_then(|it| Some(it.causes.first()?.cause.clone())),
            software_device: runtime.is_some_and(|it| it.software_device),
            is_absence: cell.is_absence(),
            reason: verdict.filter(|_| cell.is_absence()).and_then(|it| it.reason.clone()),
            claim_source: finding.claim().map(|it| it.source.clone()),
            age_unknown: cell.time().is_none(),
        };
        let place = Place {
            collector: cell.collector.clone(),
            run: cell.run,
            device: runtime.and_then(|it| it.device.clone()),
            driver: runtime.and_then(|it| it.driver.clone()),
        };
        let flagged = |flag| u64::from(verdict.is_some_and(|it| it.flags.contains(&flag)));
        let counts = Counts {
            summary: Summary { newest: None, oldest: None, ..Summary::of([recorded]) },
            few: flagged(Flag::UnderExercised),
            uncounted: flagged(Flag::PopulationUnknown),
            dtypes: runtime.and_then(|it| it.dtype).map_or(0, |dtype| 1 << dtype as u32),
            max_ulp: verdict.and_then(|it| it.max_ulp),
            has_nan: verdict.is_some_and(|it| it.nan_count() > Some(0)),
        };
        Self {
            kind: Arc::new(kind),
            place: Arc::new(place),
            state: CellState::of(recorded),
            counts: Arc::new(counts),
            oldest: cell.measured_at,
            newest: cell.measured_at,
            first: seq,
            lead: Lead { severity: recorded.severity(), seq, id: *id, broken_by: None },
        }
    }

    /// A group for each of these cells, with its place in the list for its place in the ledger.
    pub fn each(cells: &[RecordedCell]) -> Vec<Self> {
        cells.iter().zip(0..).map(|(it, seq)| Self::of(it, seq)).collect()
    }

    /// How many cells it has.
    pub fn cells(&self) -> u64 {
        self.counts.summary.total + self.counts.summary.migration_total
    }

    /// The op, or the name of a kernel that has none.
    pub fn name(&self) -> &str {
        self.kind.op.as_deref().unwrap_or(&self.kind.kernel)
    }

    /// Whether its cells were imported.
    pub fn is_claimed(&self) -> bool {
        self.kind.claim_source.is_some()
    }

    /// The axis that its cells lie on.
    pub fn axis(&self) -> Axis {
        if self.kind.backend.is_some() { Axis::Runtime } else { Axis::Migration }
    }

    /// The element types among its cells.
    pub fn dtypes(&self) -> impl Iterator<Item = Dtype> {
        Dtype::ALL.iter().copied().filter(|&it| self.counts.dtypes & (1 << it as u32) != 0)
    }

    /// Greatest for the group whose lead is to be looked at first.
    pub fn urgency(&self) -> ([bool; 4], Lead) {
        (self.state.urgency(), self.lead)
    }

    /// Its headline counts.
    pub fn summary(&self) -> Summary {
        let known = |at| Some(at).filter(|_| !self.kind.age_unknown);
        let (oldest, newest) = (known(self.oldest), known(self.newest));
        Summary { oldest, newest, ..self.counts.summary.clone() }
    }

    fn absorb(&mut self, other: &Self) {
        let (ours, theirs) = (Arc::make_mut(&mut self.counts), &other.counts);
        ours.summary.absorb(&theirs.summary);
        ours.few += theirs.few;
        ours.uncounted += theirs.uncounted;
        ours.dtypes |= theirs.dtypes;
        ours.max_ulp = ours.max_ulp.max(theirs.max_ulp);
        ours.has_nan |= theirs.has_nan;
        (self.oldest, self.newest) = (self.oldest.min(other.oldest), self.newest.max(other.newest));
        (self.first, self.lead) = (self.first.min(other.first), self.lead.max(other.lead));
    }
}

impl Fields for Group {
    fn field(&self, name: &str) -> Option<&str> {
        let Self { kind, place, .. } = self;
        match name {
            "axis" => Some(self.axis().as_str()),
            "op" => kind.op.as_deref(),
            "kernel" => Some(&kind.kernel),
            "collector" => Some(&place.collector),
            "backend" => Some(kind.backend?.as_str()),
            "variant" => Some(kind.variant?.as_str()),
            "outcome" => Some(self.state.outcome.as_str()),
            "status" => Some(&kind.status),
            "cause" => kind.cause.as_deref(),
            "claimed" => Some(if self.is_claimed() { "true" } else { "false" }),
            "device" => place.device.as_deref(),
            "oracle" => kind.oracle.as_deref(),
            _ => None,
        }
    }
}

impl Fields for Member {
    fn field(&self, name: &str) -> Option<&str> {
        match name {
            "dtype" => Some(self.case.dtype?.as_str()),
            "suite" => Some(self.case.suite?.as_str()),
            _ => self.group.field(name),
        }
    }
}

/// What a merge keeps apart, beside the state. In all else a merged group has its first cell's values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Apart {
    /// Kinds and places.
    Both,
    /// Kinds, so that one group may span the fleet.
    Kinds,
    /// Places, and of a kind only what is not the op's or the result's: the backend, the variant, and
    /// whether it is software, claimed, undated or an absence.
    Places,
}

type Column = (Option<Backend>, Option<Variant>, [bool; 4], Option<String>);
type MergeKey = (CellState, Option<Arc<Kind>>, Option<Arc<Place>>, Option<Column>);

/// Merges groups as they come.
#[derive(Debug)]
pub struct Merger {
    apart: Apart,
    places: HashMap<MergeKey, usize>,
    /// In the order in which each first came.
    pub groups: Vec<Group>,
}

impl Merger {
    /// With no groups yet.
    pub fn new(apart: Apart) -> Self {
        Self { apart, places: HashMap::new(), groups: Vec::new() }
    }

    /// Merges all of these.
    pub fn all<'a>(apart: Apart, groups: impl IntoIterator<Item = &'a Group>) -> Vec<Group> {
        let mut merger = Self::new(apart);
        groups.into_iter().for_each(|it| merger.add(it));
        merger.groups
    }

    /// Takes in one more.
    pub fn add(&mut self, group: &Group) {
        let Group { kind, place, state, .. } = group;
        let column = || {
            let is = [kind.software_device, group.is_claimed(), kind.age_unknown, kind.is_absence];
            (kind.backend, kind.variant, is, kind.reason.clone())
        };
        let key = match self.apart {
            Apart::Both => (*state, Some(kind.clone()), Some(place.clone()), None),
            Apart::Kinds => (*state, Some(kind.clone()), None, None),
            Apart::Places => (*state, None, Some(place.clone()), Some(column())),
        };
        let at = *self.places.entry(key).or_insert(self.groups.len());
        match self.groups.get_mut(at) {
            Some(known) => known.absorb(group),
            None => self.groups.push(group.clone()),
        }
    }
}

/// Some cells, rolled up twice. Neither list grows with both the ops and the hosts.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overview {
    /// Merged with [`Apart::Kinds`].
    pub by_op: Vec<Group>,
    /// Merged with [`Apart::Places`].
    pub by_host: Vec<Group>,
}

impl Overview {
    /// Of these groups.
    pub fn of<'a>(groups: impl IntoIterator<Item = &'a Group> + Clone) -> Self {
        let by_op = Merger::all(Apart::Kinds, groups.clone());
        Self { by_op, by_host: Merger::all(Apart::Places, groups) }
    }

    /// How many cells there are.
    pub fn cells(&self) -> u64 {
        self.count(|_| true)
    }

    /// How many cells are in a state that a test admits.
    pub fn count(&self, admits: impl Fn(CellState) -> bool) -> u64 {
        self.by_host.iter().filter(|it| admits(it.state)).map(Group::cells).sum()
    }

    /// The headline counts.
    pub fn summary(&self) -> Summary {
        Summary::of_groups(&self.by_host)
    }

    /// The groups of both lists. Between them they have each value of each field.
    pub fn both(&self) -> impl Iterator<Item = &Group> + Clone {
        self.by_op.iter().chain(&self.by_host)
    }
}
