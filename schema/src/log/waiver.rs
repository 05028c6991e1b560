//! Known open cells. A waiver lets a gate pass, and never changes a colour or a count.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::shortened;
use crate::{Extent, Finding, Id, Outcome, RecordedCell};

/// Someone's word that an open cell is known. The last waiver of a key is the one in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    /// The key that it covers.
    pub key: Id,
    /// What that key checks, in a few words.
    pub subject: String,
    /// The outcome that was accepted.
    pub outcome: Outcome,
    /// How it failed: a tripped guard, else its first cause; or the hash of a changed text.
    pub symptom: Option<String>,
    /// How far wrong it was. Only the waiver of a failing runtime cell has the field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extent: Option<Extent>,
    /// Who answers for it.
    pub owner: String,
    /// Why it is accepted.
    pub reason: String,
    /// When it was given.
    #[schemars(with = "String")]
    pub waived_at: Timestamp,
    /// When it stops covering anything.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// The early end of a key's waiver.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaiverLift {
    /// The key.
    pub key: Id,
    /// When.
    pub lifted_at: Timestamp,
}

vocabulary! {
    /// What a waiver does for its key's cell.
    WaiverState("waiver state") {
        Active = "active": "It covers the cell.",
        Expired = "expired": "Its time is up, and the cell is still open.",
        Exceeded = "exceeded": "The cell has gone wrong in another way than the one that was waived, or far further.",
        Unneeded = "unneeded": "The cell has recovered, or has left the matrix.",
    }
}

/// A waiver beside its key's cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaiverStanding {
    /// What was given.
    #[serde(flatten)]
    pub waiver: Waiver,
    /// What it does now.
    pub state: WaiverState,
    /// The cell, if the key has one.
    pub cell: Option<Id>,
}

impl Waiver {
    /// What tells one failure from another. Rounding differences and crashes have none.
    pub fn symptom_of(RecordedCell { outcome, cell, .. }: &RecordedCell) -> Option<String> {
        let has_failed = *outcome == Outcome::Failed;
        let Finding::Runtime(runtime) = &cell.finding else {
            return has_failed
                .then(|| cell.finding.output_sha256().unwrap_or("no text").to_owned());
        };
        let verdict = &runtime.verdict;
        let guard = verdict.tripped().map(|guard| guard.flag().as_str());
        let named = guard.or(verdict.causes.first().map(|first| first.cause.as_str()));
        let is_faulty = has_failed || cell.finding.is_suspected();
        is_faulty.then(|| named.unwrap_or("unexplained").to_owned())
    }

    /// What it does for a cell, or for a key with none.
    pub fn state(&self, cell: Option<&RecordedCell>, now: Timestamp) -> WaiverState {
        let red = |outcome| outcome >= Outcome::Error;
        let symptom = cell.and_then(Self::symptom_of);
        let extents = cell.and_then(Extent::of).zip(self.extent.as_ref());
        let has_spread = extents.is_some_and(|(now, waived)| now.exceeds(waived));
        match cell.map(|it| it.outcome) {
            None | Some(Outcome::Identical) => WaiverState::Unneeded,
            Some(Outcome::Skipped) if self.outcome != Outcome::Skipped => WaiverState::Exceeded,
            _ if has_spread || (symptom.is_some() && symptom != self.symptom) => {
                WaiverState::Exceeded
            }
            Some(found) if red(self.outcome) && !red(found) => WaiverState::Unneeded,
            _ if self.expires_at <= now => WaiverState::Expired,
            Some(found) if found == self.outcome || (found < self.outcome && !red(found)) => {
                WaiverState::Active
            }
            Some(_) => WaiverState::Exceeded,
        }
    }
}

impl WaiverStanding {
    /// Sets each waiver beside its key's cell, among cells that have a key each.
    pub fn of(waivers: &[Waiver], cells: &[RecordedCell], now: Timestamp) -> Vec<Self> {
        let by_key: HashMap<Id, &RecordedCell> = cells.iter().map(|it| (it.key, it)).collect();
        let standing = |waiver: &Waiver| {
            let cell = by_key.get(&waiver.key);
            let state = waiver.state(cell.copied(), now);
            Self { waiver: waiver.clone(), state, cell: cell.map(|it| it.id) }
        };
        waivers.iter().map(standing).collect()
    }

    /// The ids of the cells that some of these cover.
    pub fn covered(standings: &[Self]) -> HashSet<Id> {
        let active = standings.iter().filter(|it| it.state == WaiverState::Active);
        active.filter_map(|it| it.cell).collect()
    }

    /// The waiver and its state, for a person.
    pub fn sentence(&self) -> String {
        let Waiver { subject, outcome, symptom, owner, reason, expires_at, .. } = &self.waiver;
        let until = expires_at.strftime("%Y-%m-%d %H:%M UTC");
        let what = match self.state {
            WaiverState::Active => format!("is waived until {until}"),
            WaiverState::Expired => format!("had a waiver that expired at {until}"),
            WaiverState::Exceeded => {
                let how = symptom.as_ref().map(|_| format!(" with {}", shortened(symptom)));
                let far = if self.waiver.extent.is_some() { ", and no further wrong" } else { "" };
                format!("is waived only while it is {outcome}{}{far}", how.unwrap_or_default())
            }
            WaiverState::Unneeded => "has a waiver that is no longer needed".to_owned(),
        };
        format!("{subject} {what} ({owner}: {reason}).")
    }
}
