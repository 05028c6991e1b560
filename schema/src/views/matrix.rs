//! The join of the two axes by canonical op name.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Flag, Id, Outcome, RecordedCell, Summary, Variant};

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
        let all = Vec::from_iter(cells);
        let ops: Vec<Row> =
            by_op(&all, catalogue).into_iter().map(|(op, cells)| Row::of(op, cells)).collect();
        let unmapped = unmapped(&all).into_iter().map(|(name, cells)| (name.to_owned(), cells));
        Self {
            summary: Summary::of(cells),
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
    pub fn of_ops<'a>(shown: &[&RecordedCell], all: &'a [RecordedCell]) -> BTreeMap<&'a str, Self> {
        let shown: BTreeSet<&str> = shown.iter().filter_map(|it| it.cell.finding.op()).collect();
        let ops = grouped_by(&Vec::from_iter(all), |it| {
            it.cell.finding.op().filter(|op| shown.contains(op))
        });
        ops.into_iter().map(|(op, cells)| (op, Self::of(&cells))).collect()
    }

    fn of(cells: &[&RecordedCell]) -> Self {
        let is_runtime = |recorded: &RecordedCell| recorded.runtime().is_some();
        let ran = cells.iter().any(|it| is_runtime(it) && it.outcome != Outcome::Skipped);
        match (cells.iter().any(|it| !is_runtime(it)), ran) {
            (true, true) => Self::Both,
            (true, false) => Self::EmittedOnly,
            (false, _) => Self::RuntimeOnly,
        }
    }
}

impl Row {
    fn of(op: &str, cells: Vec<&RecordedCell>) -> Self {
        let state = JoinState::of(&cells);
        let (runtime, migration): (Vec<_>, Vec<_>) =
            cells.into_iter().partition(|recorded| recorded.runtime().is_some());
        Self {
            op: op.to_owned(),
            state,
            runtime: tiles(grouped_by(&runtime, |it| Some(it.runtime()?.backend))),
            migration: Tile::of(&migration),
        }
    }
}

impl Tile {
    /// These cells as one tile, if there are any.
    pub fn of(cells: &[&RecordedCell]) -> Option<Self> {
        let worst = cells.iter().max_by_key(|recorded| recorded.severity())?;
        let sharing = || cells.iter().filter(|recorded| recorded.outcome == worst.outcome);
        let runtime = || cells.iter().filter_map(|recorded| recorded.runtime());
        let all_flagged =
            |flag| sharing().all(|it| it.verdict().is_some_and(|it| it.flags.contains(&flag)));
        Some(Self {
            outcome: worst.outcome,
            count: sharing().count() as u64,
            total: cells.len() as u64,
            cell: worst.id,
            status: worst.cell.finding.status().to_owned(),
            tolerance: worst.verdict().and_then(|it| it.tolerance.clone()),
            under_exercised: all_flagged(Flag::UnderExercised),
            population_unknown: all_flagged(Flag::PopulationUnknown),
            claimed: cells.iter().filter_map(|it| it.cell.finding.claim()).count() as u64,
            age_unknown: cells.iter().any(|recorded| recorded.cell.time().is_none()),
            software_device: runtime().any(|cell| cell.software_device),
            variants: runtime().filter_map(|cell| cell.variant).collect(),
            oldest: cells.iter().map(|recorded| recorded.cell.measured_at).min()?,
        })
    }
}

fn tiles<'a, K: Ord>(
    groups: impl IntoIterator<Item = (K, Vec<&'a RecordedCell>)>,
) -> BTreeMap<K, Tile> {
    groups.into_iter().filter_map(|(key, cells)| Some((key, Tile::of(&cells)?))).collect()
}

/// The join: the cells of each op, on both axes, in catalogue order.
pub fn by_op<'a>(
    cells: &[&'a RecordedCell],
    catalogue: &[&str],
) -> Vec<(&'a str, Vec<&'a RecordedCell>)> {
    let mut ops = Vec::from_iter(grouped_by(cells, |it| it.cell.finding.op()));
    ops.sort_by_cached_key(|(op, _)| {
        catalogue.iter().position(|known| known == op).unwrap_or(usize::MAX)
    });
    ops
}

/// What the join leaves out: the cells of each kernel whose name maps to no op.
pub fn unmapped<'a>(cells: &[&'a RecordedCell]) -> BTreeMap<&'a str, Vec<&'a RecordedCell>> {
    grouped_by(cells, |it| it.cell.finding.op().is_none().then(|| it.cell.finding.kernel()))
}

/// Groups cells by a key. Those with no key are left out.
pub fn grouped_by<'a, K: Ord>(
    cells: &[&'a RecordedCell],
    key: impl Fn(&'a RecordedCell) -> Option<K>,
) -> BTreeMap<K, Vec<&'a RecordedCell>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    for (key, cell) in cells.iter().filter_map(|&it| Some((key(it)?, it))) {
        groups.entry(key).or_default().push(cell);
    }
    groups
}
