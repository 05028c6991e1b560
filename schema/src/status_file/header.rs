//! The counts at the top of a status file. They are written from the cells, and never believed.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::json::canonical;
use crate::{Axis, Group, Outcome, STALE_AFTER, Summary, UNDER_EXERCISED_BELOW};

/// The fields of a header that its rows can bear out.
const DERIVED: [&str; 12] = [
    "total",
    "bit_identical",
    "within_tolerance",
    "failed",
    "floats_compared",
    "migration_identical",
    "fully_bit_perfect",
    "matched",
    "improved",
    "inaccurate",
    "unmeasured",
    "open_cells",
];

/// A field of a file's header that its rows do not bear out.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Disagreement {
    /// The field's name.
    pub field: &'static str,
    /// What the header says.
    pub header: Value,
    /// What the rows give.
    pub rows: Value,
}

#[derive(Serialize)]
pub(super) struct Header<'a> {
    /// The time of the newest cell, not of the writing, which would make old results look new.
    #[serde(skip_serializing_if = "Option::is_none")]
    generated: Option<Timestamp>,
    #[serde(flatten)]
    summary: Summary,
    fully_bit_perfect: u64,
    open_cells: BTreeSet<&'a str>,
    under_exercised_threshold: u64,
    staleness_threshold_seconds: i64,
}

impl<'a> Header<'a> {
    pub(super) fn of(groups: &'a [Group]) -> Self {
        let on = |axis| groups.iter().filter(move |it| it.axis() == axis);
        // The axes join on the op, and an unmapped kernel joins only itself.
        let joint = |it: &'a Group| it.kind.op.as_deref().ok_or(&it.kind.kernel);
        let mut same_text = HashMap::new();
        for it in on(Axis::Migration) {
            *same_text.entry(joint(it)).or_insert(true) &= it.state.outcome == Outcome::Identical;
        }
        let perfect = on(Axis::Runtime).filter(|it| {
            it.state.outcome == Outcome::Identical && same_text.get(&joint(it)) == Some(&true)
        });
        let ran = on(Axis::Runtime).filter(|it| it.state.outcome != Outcome::Skipped);
        let ran: HashSet<_> = ran.map(|it| &it.kind.kernel).collect();
        let open = groups.iter().filter(|it| match it.state.outcome {
            Outcome::Identical => false,
            Outcome::Skipped => !ran.contains(&it.kind.kernel),
            _ => true,
        });
        let summary = Summary::of_groups(groups);
        Self {
            generated: summary.newest,
            summary,
            fully_bit_perfect: perfect.map(Group::cells).sum(),
            open_cells: open.map(|it| &*it.kind.kernel).collect(),
            under_exercised_threshold: UNDER_EXERCISED_BELOW,
            staleness_threshold_seconds: STALE_AFTER.as_secs(),
        }
    }

    pub(super) fn disagreements(&self, stated: &Map<String, Value>) -> Vec<Disagreement> {
        let derived = serde_json::json!(self);
        let compare = |field| {
            let header = stated.get(field).filter(|it| !it.is_null())?;
            let mut comparable = canonical(header);
            if let Value::Array(names) = &mut comparable {
                names.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
                names.dedup();
            }
            let rows = derived[field].clone();
            (comparable != rows).then(|| Disagreement { field, header: header.clone(), rows })
        };
        DERIVED.into_iter().filter_map(compare).collect()
    }
}

/// One wall has one rule, so a file cannot make its own cells count as fresh or well exercised.
pub(super) fn other_thresholds(stated: &Map<String, Value>) -> Vec<String> {
    let ours = [
        ("under_exercised_threshold", Value::from(UNDER_EXERCISED_BELOW)),
        ("staleness_threshold_seconds", Value::from(STALE_AFTER.as_secs())),
    ];
    let differing = |(name, ours): (&str, Value)| {
        let theirs = stated.get(name).filter(|it| !it.is_null() && canonical(it) != ours)?;
        let theirs = super::fields::brief(theirs);
        Some(format!("Its `{name}` is {theirs}; Congruence holds every cell to {ours}."))
    };
    ours.into_iter().filter_map(differing).collect()
}
