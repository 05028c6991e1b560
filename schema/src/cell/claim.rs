//! Results that were measured elsewhere.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Cell, Id, Outcome, RecordedCell, Status};

/// Where an imported cell came from. Nothing here measured it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Claim {
    /// The file that claims it.
    pub source: String,
    /// Its id in the first ledger that exported it, if one did.
    pub origin: Option<Id>,
    /// The collector that its row names.
    pub measured_by: Option<String>,
    /// Whether the file gives no time for it that can be believed.
    pub age_unknown: bool,
    /// The time that the file gives, where that was still to come.
    #[schemars(with = "Option<String>")]
    pub dated_ahead: Option<Timestamp>,
    /// How many earlier rows of the file describe the same kernel and case.
    pub repeat: u32,
    /// Keeps apart the claims of files that name no checker: a row that would hide another file's failure,
    /// or be hidden by its pass, takes the next number. Other claims lack the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<u32>,
    /// Each way in which the row contradicts itself or cannot be read.
    pub broken: Vec<String>,
    /// A backend, dtype, variant or suite that Congruence has no name for, as it was written.
    pub unknown_names: BTreeMap<String, String>,
    /// The row's own explanation.
    pub diagnosis: Option<String>,
    /// The row's note.
    pub note: Option<String>,
    /// The length of the emitted text.
    pub bytes: Option<u64>,
}

/// A watched file or folder that could not be taken in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Refusal {
    /// The file or folder.
    pub path: String,
    /// What is wrong with it, and what to do.
    pub message: String,
}

/// Takes the latest cell of each key, in the order in which they were appended, and leaves out the
/// claims that a later file has replaced under another key.
pub(crate) fn without_replaced_claims(cells: Vec<RecordedCell>) -> Vec<RecordedCell> {
    let claimed: Vec<Placed> = cells.iter().enumerate().filter_map(Placed::new).collect();
    // A file's first row for a kernel and case replaces all of an earlier file's. A skip replaces nothing.
    let firsts: HashMap<_, _> = (claimed.iter())
        .filter(|it| it.claim.repeat == 0 && it.recorded.outcome != Outcome::Skipped)
        .map(|it| ((it.slot, it.claim.age_unknown), it))
        .collect();
    // The newest claim of each file, and for each op on each backend.
    let (mut files, mut scopes) = (HashMap::new(), HashMap::new());
    for it in &claimed {
        for newest in [files.entry(it.file()).or_insert(it), scopes.entry(it.scope()).or_insert(it)]
        {
            if it.is_newer(newest) {
                *newest = it;
            }
        }
    }

    let mut kept = vec![true; cells.len()];
    for old in &claimed {
        let first = |age_unknown| {
            firsts.get(&(old.slot, age_unknown)).filter(|new| new.in_another_run(old))
        };
        let fewer_repeats = first(old.claim.age_unknown).is_some_and(|new| new.is_newer(old));
        // One of the two has no date, so the order of import decides. A row with no time at all
        // may be the older one, so it never replaces a dated row.
        let arrived_since = first(!old.claim.age_unknown).is_some_and(|new| {
            new.place > old.place && (old.claim.age_unknown || new.claim.dated_ahead.is_some())
        });
        let follows = |new: &Placed| new.in_another_run(old) && new.is_newer(old);
        // Mending a row that could not be read may well change its key.
        let mended = old.recorded.outcome == Outcome::Error
            && !old.claim.broken.is_empty()
            && follows(files[&old.file()]);
        // Another file with no checker may be another machine's, whose backend works.
        let needs_own_file = old.claim.track.is_some() && old.recorded.is_failing();
        let answered = old.is_absence()
            && follows(scopes[&old.scope()])
            && (!needs_own_file || follows(files[&old.file()]));
        kept[old.place] = !(fewer_repeats || arrived_since || mended || answered);
    }
    cells.into_iter().zip(kept).filter_map(|(cell, kept)| kept.then_some(cell)).collect()
}

/// Gives a [`Claim::track`] to each row of a file that names no checker. Such files may be successive
/// reports of one machine or the reports of several, so one replaces another's passes, and never its
/// failures.
pub fn assign_tracks(rows: &mut [RecordedCell], current: &[RecordedCell]) {
    let mut cases = HashMap::<Id, Vec<(&RecordedCell, &Claim)>>::new();
    for (it, claim) in current.iter().filter_map(|it| Some((it, it.cell.finding.claim()?))) {
        cases.entry(it.cell.case(claim)).or_default().push((it, claim));
    }
    // Rows of one file for the same case stay together.
    let failing: HashSet<Id> = (rows.iter().filter(|it| it.is_failing()))
        .filter_map(|it| Some(it.cell.case(it.cell.finding.claim()?)))
        .collect();
    for row in rows {
        let Some(claim) = row.cell.finding.claim() else { continue };
        let case = row.cell.case(claim);
        let rivals = cases.get(&case).map_or(&[][..], Vec::as_slice);
        let would_hide = |other: &RecordedCell| {
            let is_later = other.cell.time().zip(row.cell.time()).is_some_and(|(a, b)| a > b);
            match failing.contains(&case) {
                true => other.is_failing() || is_later,
                false => other.is_failing() && !is_later && row.outcome != Outcome::Skipped,
            }
        };
        let (mut own, mut taken) = (Vec::new(), HashSet::new());
        for (other, its) in rivals {
            if its.source == claim.source {
                own.push(its.track.unwrap_or(0));
            } else if would_hide(other) {
                taken.insert(its.track.unwrap_or(0));
            }
        }
        let track = own.into_iter().rev().chain(0..).find(|track| !taken.contains(track));
        row.cell.finding.claim_mut().track = track;
        row.key = row.cell.key();
    }
}

/// A claimed cell, and its place in the order of arrival.
struct Placed<'a> {
    place: usize,
    slot: Id,
    recorded: &'a RecordedCell,
    claim: &'a Claim,
}

impl<'a> Placed<'a> {
    fn new((place, recorded): (usize, &'a RecordedCell)) -> Option<Self> {
        let claim = recorded.cell.finding.claim()?;
        Some(Self { place, slot: recorded.cell.slot(claim), recorded, claim })
    }

    fn file(&self) -> (&'a str, &'a str) {
        (&self.recorded.cell.collector, &self.claim.source)
    }

    fn scope(&self) -> (&'a str, Option<&'a str>, Option<Backend>, &'a str) {
        let Cell { collector, finding, .. } = &self.recorded.cell;
        let backend = finding.runtime().map(|cell| cell.backend);
        (collector, self.claim.measured_by.as_deref(), backend, finding.name())
    }

    /// Whether it says that a backend did not run at all. No later row need share its key.
    fn is_absence(&self) -> bool {
        self.recorded.runtime().is_some_and(|cell| {
            let unmeasured = matches!(cell.verdict.status, Status::Skipped | Status::Error);
            unmeasured && cell.device.is_none() && cell.shape.is_none()
        })
    }

    fn in_another_run(&self, other: &Self) -> bool {
        self.recorded.cell.run != other.recorded.cell.run
    }

    fn is_newer(&self, other: &Self) -> bool {
        match (self.recorded.cell.time(), other.recorded.cell.time()) {
            (Some(ours), Some(theirs)) => (ours, self.place) > (theirs, other.place),
            _ => self.place > other.place,
        }
    }
}
