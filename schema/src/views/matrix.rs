//! The join of the two axes by canonical op name.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Group, Id, Outcome, RecordedCell, Summary, Variant};

/// Ops by backends and migration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matrix {
    /// Counts over all the cells, unmapped ones included.
    pub summary: Summary,
    /// The backends that have a cell.
    pub backends: BTreeSet<Backend>,
    /// One row for each op that has a cell, in catalogue order.
    pub ops: Vec<Row>,
    /// The cells of each kernel whose name maps to no op.
    pub unmapped: BTreeMap<String, Tile>,
}

/// One op on both axes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row {
    /// The canonical name.
    pub op: String,
    /// Which axes know it.
    pub state: JoinState,
    /// Its runtime cells on each backend.
    pub runtime: BTreeMap<Backend, Tile>,
    /// Its migration cells.
    pub migration: Option<Tile>,
}

/// Several cells, shown as their worst.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tile {
    /// The worst outcome. It is `skipped` only when every cell is.
    pub outcome: Outcome,
    /// How many cells share the worst outcome.
    pub count: u64,
    /// How many cells there are.
    pub total: u64,
    /// The cell to look at first.
    pub cell: Id,
    /// The status of `cell`.
    pub status: String,
    /// The tolerance of `cell`.
    pub tolerance: Option<String>,
    /// Whether every cell with the worst outcome is under-exercised.
    pub under_exercised: bool,
    /// Whether any cell comes from a software device.
    pub software_device: bool,
    /// The variants among the cells.
    pub variants: BTreeSet<Variant>,
    /// Whether no cell with the worst outcome says how many floats it compared.
    #[serde(default)]
    pub population_unknown: bool,
    /// How many of the cells were imported, and not measured here.
    #[serde(default)]
    pub claimed: u64,
    /// Whether any cell has no time.
    #[serde(default)]
    pub age_unknown: bool,
    /// When the oldest cell was measured, or imported if its age is unknown.
    #[schemars(with = "String")]
    pub oldest: Timestamp,
}

vocabulary! {
    /// Which axes know an op.
    JoinState("state") {
        Both = "both": "Run, and its emitted text compared.",
        RuntimeOnly = "runtime_only": "No emitted text was compared.",
        EmittedOnly = "emitted_only": "Its emitted text was compared, and it was not run.",
    }
}

impl Matrix {
    /// Joins the current cells. The ops of the `catalogue` come first, in its order.
    pub fn of(cells: &[RecordedCell], catalogue: &[&str]) -> Self {
        Self::of_groups(&Group::each(cells), catalogue)
    }

    /// The same, from groups that each have one kind.
    pub fn of_groups(groups: &[Group], catalogue: &[&str]) -> Self {
        let all = Vec::from_iter(groups);
        let ops: Vec<Row> =
            by_op(&all, catalogue).into_iter().map(|(op, groups)| Row::of(op, groups)).collect();
        let unmapped = unmapped(&all).into_iter().map(|(name, groups)| (name.to_owned(), groups));
        Self {
            summary: Summary::of_groups(groups),
            backends: ops.iter().flat_map(|row| row.runtime.keys().copied()).collect(),
            ops,
            unmapped: tiles(unmapped),
        }
    }

    /// How many ops are in this state.
    pub fn count(&self, state: JoinState) -> usize {
        self.ops.iter().filter(|row| row.state == state).count()
    }
}

impl JoinState {
    /// Of each op that `shown` has. It is decided over `all`, since a filter that hides an op's emitted
    /// text does not make the op runtime-only.
    pub fn of_ops<'a>(shown: &[Group], all: &'a [Group]) -> BTreeMap<&'a str, Self> {
        let shown: BTreeSet<&str> = shown.iter().filter_map(|it| it.kind.op.as_deref()).collect();
        let ops = grouped_by(&Vec::from_iter(all), |it| {
            it.kind.op.as_deref().filter(|op| shown.contains(op))
        });
        ops.into_iter().map(|(op, groups)| (op, Self::of(&groups))).collect()
    }

    fn of(groups: &[&Group]) -> Self {
        let is_runtime = |group: &Group| group.kind.backend.is_some();
        let ran = groups.iter().any(|it| is_runtime(it) && it.state.outcome != Outcome::Skipped);
        match (groups.iter().any(|it| !is_runtime(it)), ran) {
            (true, true) => Self::Both,
            (true, false) => Self::EmittedOnly,
            (false, _) => Self::RuntimeOnly,
        }
    }
}

impl Row {
    fn of(op: &str, groups: Vec<&Group>) -> Self {
        let migration = groups.iter().copied().filter(|it| it.kind.backend.is_none());
        Self {
            op: op.to_owned(),
            state: JoinState::of(&groups),
            runtime: tiles(grouped_by(&groups, |it| it.kind.backend)),
            migration: Tile::of(&Vec::from_iter(migration)),
        }
    }
}

impl Tile {
    /// The cells of these groups as one tile, if there are any.
    pub fn of(groups: &[&Group]) -> Option<Self> {
        let worst = groups.iter().max_by_key(|it| it.lead)?;
        let sharing = || groups.iter().filter(|it| it.state.outcome == worst.state.outcome);
        Some(Self {
            outcome: worst.state.outcome,
            count: sharing().map(|it| it.cells()).sum(),
            total: groups.iter().map(|it| it.cells()).sum(),
            cell: worst.lead.id,
            status: worst.kind.status.clone(),
            tolerance: worst.kind.tolerance.clone(),
            under_exercised: sharing().all(|it| it.counts.few == it.cells()),
            population_unknown: sharing().all(|it| it.counts.uncounted == it.cells()),
            claimed: groups.iter().filter(|it| it.is_claimed()).map(|it| it.cells()).sum(),
            age_unknown: groups.iter().any(|it| it.kind.age_unknown),
            software_device: groups.iter().any(|it| it.kind.software_device),
            variants: groups.iter().filter_map(|it| it.kind.variant).collect(),
            oldest: groups.iter().map(|it| it.oldest).min()?,
        })
    }
}

fn tiles<'a, K: Ord>(all: impl IntoIterator<Item = (K, Vec<&'a Group>)>) -> BTreeMap<K, Tile> {
    all.into_iter().filter_map(|(key, groups)| Some((key, Tile::of(&groups)?))).collect()
}

/// The join: the groups of each op, on both axes, in catalogue order.
pub fn by_op<'a>(groups: &[&'a Group], catalogue: &[&str]) -> Vec<(&'a str, Vec<&'a Group>)> {
    let mut ops = Vec::from_iter(grouped_by(groups, |it| it.kind.op.as_deref()));
    ops.sort_by_cached_key(|(op, _)| {
        catalogue.iter().position(|known| known == op).unwrap_or(usize::MAX)
    });
    ops
}

/// What the join leaves out: the groups of each kernel whose name maps to no op.
pub fn unmapped<'a>(groups: &[&'a Group]) -> BTreeMap<&'a str, Vec<&'a Group>> {
    grouped_by(groups, |it| it.kind.op.is_none().then_some(&*it.kind.kernel))
}

/// Lists cells or groups by a key. Those with no key are left out.
pub fn grouped_by<'a, T, K: Ord>(
    all: &[&'a T],
    key: impl Fn(&'a T) -> Option<K>,
) -> BTreeMap<K, Vec<&'a T>> {
    let mut lists = BTreeMap::<K, Vec<_>>::new();
    for (key, item) in all.iter().filter_map(|&it| Some((key(it)?, it))) {
        lists.entry(key).or_default().push(item);
    }
    lists
}
