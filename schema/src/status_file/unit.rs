//! A unit of `migration.units`, or one that is inline on a row, as a migration cell.

use serde_json::Value;

use super::fields::{Fields, brief};
use crate::{Aliases, Claim, Finding, Hash, MigrationCell, MigrationStatus};

pub(super) const IDENTICAL: &str = "migration_source_identical";
pub(super) const BEFORE: &str = "swipl_sha";
pub(super) const AFTER: &str = "swilgt_sha";

/// The generator of a unit that names none.
const UNNAMED_GENERATOR: &str = "an unnamed generator";

/// The fewest digits that are taken for a hash.
const SHORTEST_HASH: usize = 4;

/// The fields of a cell that a unit has under other names, or that are read one by one.
const APART: &[&str] = &["kernel", "op", "generator", "before_sha256", "after_sha256", "status"];

/// Whatever stands in place of the list becomes one broken unit, so that it is not passed over.
pub(super) fn listed(migration: Option<Value>) -> Vec<Value> {
    let unreadable = |name: &str, value: &Value, expected: &str| {
        let how = format!("it is {}, not {expected}", brief(value));
        vec![serde_json::json!({ "name": format!("({name})"), "broken": [how] })]
    };
    match migration {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Object(mut fields)) => match fields.remove("units") {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(units)) => units,
            Some(other) => unreadable("migration.units", &other, "a list"),
        },
        Some(other) => unreadable("migration", &other, "an object"),
    }
}

pub(super) fn is_inline(row: &Value) -> bool {
    [IDENTICAL, BEFORE, AFTER].iter().any(|name| !row[name].is_null())
}

pub(super) fn read(fields: &mut Fields, aliases: &Aliases) -> Finding {
    let named = named(fields, aliases, "name", "generator");
    let (cell, _) = fields.laid_over(named, APART);
    let (note, diagnosis) = (fields.text("note"), fields.text("diagnosis"));
    let claim = Claim { bytes: fields.count("bytes"), note, diagnosis, ..Claim::default() };
    let stated = fields.if_fits("status");
    let cell = judged(fields, cell, claim, stated);
    fields.expect_outcome(cell.outcome());
    finish(fields, cell)
}

/// The row's other fields speak of its run, not of its text.
pub(super) fn read_inline(fields: &mut Fields, aliases: &Aliases) -> Finding {
    let named = named(fields, aliases, "kernel", "migration_unit");
    let cell = judged(fields, named, Claim::default(), None);
    finish(fields, cell)
}

/// Whether an inline unit says only what a known one of the same kernel does.
pub(super) fn repeats(known: &Finding, inline: &Finding) -> bool {
    let (Finding::Migration(known), Finding::Migration(inline)) = (known, inline) else {
        return false;
    };
    let same = |a: &Option<String>, b: &Option<String>| a == b || shared(a, b).is_some();
    [&*known.generator, UNNAMED_GENERATOR].contains(&&*inline.generator)
        && (known.status, &known.op) == (inline.status, &inline.op)
        && same(&known.before_sha256, &inline.before_sha256)
        && same(&known.after_sha256, &inline.after_sha256)
}

fn named(fields: &mut Fields, aliases: &Aliases, name: &str, generator: &str) -> MigrationCell {
    let (kernel, op) = fields.names(name, aliases);
    let generator = fields.text(generator).unwrap_or_else(|| UNNAMED_GENERATOR.to_owned());
    let mut cell = MigrationCell::new(kernel, generator, MigrationStatus::Error);
    (cell.op, cell.before_label, cell.after_label) = (op, "swipl".to_owned(), "swilgt".to_owned());
    cell
}

fn judged(
    fields: &mut Fields,
    mut cell: MigrationCell,
    claim: Claim,
    stated: Option<MigrationStatus>,
) -> MigrationCell {
    use MigrationStatus::{ByteIdentical, Diverged, Error};

    // A unit that was exported as broken has its reasons with it.
    let explained = !fields.broken.is_empty();
    let (before, after) = (hash(fields, BEFORE), hash(fields, AFTER));
    let (both, shared) = (before.is_some() && after.is_some(), shared(&before, &after));
    let identical = fields.truth(IDENTICAL);
    cell.status = stated.unwrap_or(match identical.or(both.then_some(shared.is_some())) {
        Some(true) => ByteIdentical,
        Some(false) => Diverged,
        None => Error,
    });
    let green = cell.status == ByteIdentical;
    // A generator that fails prints nothing, or one newline.
    let empty = claim.bytes == Some(0)
        || shared.as_ref().is_some_and(|hash| {
            ["", "\n"].iter().any(|nothing| Hash::of(nothing).to_string().starts_with(hash))
        });
    let faults = [
        (identical == Some(!green), "its status and `migration_source_identical` disagree"),
        (green && !both, "it claims the same bytes, and lacks a hash"),
        (green && shared.is_none(), "it claims the same bytes, and its hashes do not agree"),
        (green && empty, "both sides are empty, so nothing was compared"),
        (
            stated.is_none() && !green && shared.is_some(),
            "it claims other bytes, and its hashes agree",
        ),
        (stated.is_none() && cell.status == Error, "it has no verdict, and no two hashes"),
    ];
    if let Some((_, how)) = faults.into_iter().find(|&(broken, _)| broken && !explained) {
        fields.fault(how);
    }
    // Of two hashes that were cut to different lengths, only the shorter was compared.
    (cell.before_sha256, cell.after_sha256) = match shared {
        Some(hash) if green => (Some(hash.clone()), Some(hash)),
        _ => (before, after),
    };
    cell.claim = Some(claim);
    cell
}

fn finish(fields: &mut Fields, mut cell: MigrationCell) -> Finding {
    if let Some(how) = cell.contradiction().filter(|_| fields.broken.is_empty()) {
        fields.fault(how);
    }
    if !fields.broken.is_empty() {
        cell.status = MigrationStatus::Error;
        cell.reason = Some(crate::cell::sentence::broken(&fields.broken.join("; ")));
        cell.claim.get_or_insert_default().broken = std::mem::take(&mut fields.broken);
    }
    cell.into()
}

fn hash(fields: &mut Fields, name: &str) -> Option<String> {
    fields.read(name, "a hash of 4 or more hex digits", |value| {
        let digits = value.as_str()?.trim().trim_end_matches(['.', '…']);
        let digits = digits.strip_prefix("sha256:").unwrap_or(digits);
        let hex = digits.len() >= SHORTEST_HASH && digits.bytes().all(|c| c.is_ascii_hexdigit());
        hex.then(|| digits.to_lowercase())
    })
}

/// The shorter of two hashes, if the other begins with it.
fn shared(a: &Option<String>, b: &Option<String>) -> Option<String> {
    let (a, b) = (a.as_ref()?, b.as_ref()?);
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    long.starts_with(short).then(|| short.clone())
}
