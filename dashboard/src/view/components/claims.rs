//! Cells that were imported, and files that could not be. All that a file says is shown as text.

use std::collections::BTreeSet;
use std::path::Path;

use congruence_schema::{Claim, Overview, Refusal, Summary, grouped};
use leptos::prelude::*;

use super::table::{facts, listed};

/// How many files a notice names.
const NAMED: usize = 3;

/// Says how much of the matrix nothing here has measured.
pub(crate) fn notice(cells: &Overview, summary: &Summary) -> Option<AnyView> {
    let &Summary { claimed, total, migration_total, broken, age_unknown, .. } = summary;
    let claims = cells.by_op.iter().filter_map(|it| it.kind.claim_source.as_deref());
    let files: BTreeSet<&str> = claims.map(file_name).collect();
    let files = match files.len() {
        0 => return None,
        1..=NAMED => listed(files),
        many => format!("{many} files"),
    };
    let all = grouped(total + migration_total);
    let lead = format!("Claimed elsewhere: {} of {all} cells.", grouped(claimed));
    let mut rest = format!(" They come from {files}, and nothing here measured them.");
    for (count, what) in [(broken, "Broken, and never green"), (age_unknown, "Age unknown")] {
        if count > 0 {
            rest += &format!(" {what}: {}.", grouped(count));
        }
    }
    Some(view! { <p class="notice quiet"><b>{lead}</b>{rest}</p> }.into_any())
}

/// A watched file that the matrix does not reflect.
pub(crate) fn refusal(Refusal { message, .. }: &Refusal) -> AnyView {
    let (what, help) = message.split_once("\nhelp: ").unwrap_or((message, ""));
    let help = (!help.is_empty()).then(|| view! { " "<small>{format!("Help: {help}.")}</small> });
    view! { <p class="notice grave"><b>"Not imported. "</b>{format!("{what}.")}{help}</p> }
        .into_any()
}

/// What a claimed cell's page says before anything else.
pub(crate) fn caveat(claim: &Claim) -> AnyView {
    let from = format!(
        " This cell comes from {}, and nothing here measured it.",
        file_name(&claim.source)
    );
    let ahead = claim.dated_ahead.map(|at| format!(" The file’s time, {at}, was still to come."));
    view! { <p class="notice"><b>"Claimed elsewhere."</b>{from}{ahead}</p> }.into_any()
}

/// Where a claim comes from, and its row's own words.
pub(crate) fn panel(claim: &Claim) -> AnyView {
    let names = claim.unknown_names.iter().map(|(field, name)| format!("{field}: {name}"));
    let lines = [
        ("Source", Some(claim.source.clone())),
        ("Measured by", claim.measured_by.clone()),
        ("Diagnosis", claim.diagnosis.clone()),
        ("Note", claim.note.clone()),
        ("Emitted text", claim.bytes.map(|bytes| format!("{} bytes", grouped(bytes)))),
        ("Unknown names", names.reduce(|all, name| format!("{all}\n{name}"))),
        ("First id", claim.origin.map(|id| id.to_string())),
    ];
    facts("Claim", lines)
}

pub(crate) fn file_name(source: &str) -> &str {
    Path::new(source).file_name().and_then(|name| name.to_str()).unwrap_or(source)
}
