//! What a push must be, whatever the ledger holds.

use std::collections::HashSet;

use congruence_schema::{CLOCK_SKEW, Entry, Finding, Hash, Id, Shard, Status};
use jiff::Timestamp;
use rayon::prelude::*;
use serde_json::Value;

use super::Push;
use crate::log::{Manifest, SHARED};
use crate::store::codec::MAX_ENTRY;
use crate::store::json::first_untrue;

/// The most characters in a collector's name. An import's is the longest.
const MAX_NAME: usize = 200;

/// The run that a push is of, and its entries with their leaf hashes. The error is a sentence without its stop.
pub(super) fn read(push: &Push, now: Timestamp) -> Result<(Id, Vec<Entry>, Vec<Hash>), String> {
    let count = push.entries.len();
    if !(1..=Push::MAX_ENTRIES).contains(&count) {
        return Err(format!("the push has {count} entries, and needs 1 to {}", Push::MAX_ENTRIES));
    }
    let Manifest { run, leaves } =
        Manifest::signed(&push.note, &push.signer).map_err(|why| format!("the push {why}"))?;
    if leaves.len() != count {
        return Err(format!("the push has {count} entries, and its note lists {}", leaves.len()));
    }
    let mut seen = HashSet::new();
    let repeats: Vec<bool> = leaves.iter().map(|leaf| !seen.insert(leaf)).collect();
    let read = |at: usize| {
        let (text, leaf) = (&push.entries[at], leaves[at]);
        if text.len() > MAX_ENTRY {
            return Err(format!("is over the limit of {MAX_ENTRY} bytes"));
        } else if Hash::of_leaf(text.as_bytes()) != leaf {
            return Err("is not the one that was signed".to_owned());
        } else if repeats[at] {
            return Err("repeats an earlier one".to_owned());
        }
        let entry = faithful(text)?;
        if entry.run(leaf.id()).is_some_and(|own| own != run) {
            return Err(format!("is of another run than {run}"));
        }
        check(&entry, now).map(|()| entry)
    };
    // All are read before any is refused, so that the first at fault is the one that is named.
    let entries: Vec<_> = (0..count).into_par_iter().with_min_len(SHARED).map(read).collect();
    let entries = (entries.into_iter().enumerate())
        .map(|(at, entry)| entry.map_err(|why| format!("entry {at} of the push {why}")));
    Ok((run, entries.collect::<Result<_, _>>()?, leaves))
}

/// What is shown of an entry must be what was signed: all of it, and nothing else.
fn faithful(text: &str) -> Result<Entry, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let entry = Entry::from_bytes(text.as_bytes()).map_err(unreadable)?;
    let written = entry.to_bytes();
    if written == text.as_bytes() {
        return Ok(entry);
    }
    let mut sent: Value = serde_json::from_str(text).map_err(unreadable)?;
    let read: Value = serde_json::from_slice(&written).map_err(unreadable)?;
    let fields = sent.as_object_mut().ok_or("is not a JSON object")?;
    fields.remove("format");
    match first_untrue(&sent, &read) {
        Some(path) => Err(format!("has a `{path}` that this server does not know; upgrade it")),
        None => Ok(entry),
    }
}

/// The time that an entry gives for itself, if any.
pub(super) fn date(entry: &Entry) -> Option<Timestamp> {
    match entry {
        Entry::RunOpened(run) => Some(run.started_at),
        Entry::Cell(cell) => Some(cell.measured_at),
        Entry::RunClosed(closing) => Some(closing.finished_at),
        Entry::Retired(retired) => Some(retired.retired_at),
        Entry::Pin(pin) => Some(pin.pinned_at),
        _ => None,
    }
}

fn check(entry: &Entry, now: Timestamp) -> Result<(), String> {
    match entry {
        Entry::RunOpened(run) if !(1..=MAX_NAME).contains(&run.collector.chars().count()) => {
            Err(format!("needs a collector's name of 1 to {MAX_NAME} characters"))
        }
        Entry::Cell(cell) if let Some(how) = contradiction(&cell.finding) => {
            Err(format!("contradicts itself: {how}"))
        }
        Entry::Shard(it) if it.index >= it.count || it.count > Shard::MAX_COUNT => {
            Err(format!("is shard {} of {}, which cannot be", it.index, it.count))
        }
        Entry::Shard(_) | Entry::Text { .. } | Entry::Sample(_) => Ok(()),
        _ => match date(entry) {
            None => Err("is of a kind that only the server's own verbs write".to_owned()),
            Some(at) if at.duration_since(now) > CLOCK_SKEW => {
                Err(format!("is dated {at}, and the server's clock says {now:.0}; set the clocks"))
            }
            Some(_) => Ok(()),
        },
    }
}

/// Why a measured cell must be refused. An imported row may contradict itself, since it is shown as
/// broken, and a failure is always accepted.
fn contradiction(finding: &Finding) -> Option<&str> {
    let fails = finding.runtime().is_some_and(|cell| cell.verdict.status == Status::Fail);
    let impossible = finding.runtime().and_then(|cell| {
        let (diverged, total) = cell.verdict.diverged_count.zip(cell.verdict.total_floats)?;
        (diverged > total).then_some("more floats differ than were compared")
    });
    let found = finding.broken().first().copied().or(impossible);
    found.filter(|_| finding.claim().is_none() && !fails)
}
