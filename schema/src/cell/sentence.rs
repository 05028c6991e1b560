//! Verdicts in plain words, the same on a page and in a terminal.

use crate::{AccuracyClass, Flag, Guard, MigrationCell, MigrationStatus, RuntimeCell, Status};

/// A count with its digits grouped in threes.
pub fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

pub(crate) fn runtime(cell: &RuntimeCell) -> String {
    let verdict = &cell.verdict;
    if let Status::Error | Status::Skipped = verdict.status {
        return verdict.reason.clone().unwrap_or_else(|| verdict.status.meaning().to_owned());
    }
    if let Some(how) = verdict.contradiction() {
        return broken(how);
    }
    // A status file names its oracle as a function, such as `torch.relu`.
    let article = if verdict.claim.is_some() && cell.oracle != "reference" { "" } else { "the " };
    let oracle = format!("{article}{}", cell.oracle);
    let tolerance = match &verdict.tolerance {
        Some(name) => format!("the tolerance “{name}”"),
        None => "a tolerance that is not named".to_owned(),
    };
    let differing = match (verdict.diverged_count.map(grouped), verdict.total_floats.map(grouped)) {
        (Some(count), Some(total)) => format!("{count} of {total} floats"),
        (None, Some(total)) => format!("Some of {total} floats"),
        (Some(count), None) => format!("{count} of an unknown number of floats"),
        (None, None) => "Some of an unknown number of floats".to_owned(),
    };
    let has = |flag| verdict.flags.contains(&flag);
    let same = verdict.accuracy_class == AccuracyClass::Matched;
    let found = match (verdict.status, verdict.total_floats) {
        (_, Some(1)) if same => format!("The one float has the bits of {oracle}"),
        (_, Some(all)) if same => format!("All {} floats have the bits of {oracle}", grouped(all)),
        (_, None) if same => format!("An unknown number of floats have the bits of {oracle}"),
        // The status does not say whether the tolerance was missed as well.
        (Status::Fail, _) if verdict.tripped().is_some() || has(Flag::AttributeInDoubt) => {
            format!("{differing} differ from {oracle}")
        }
        (Status::Fail, total) if !has(Flag::ProvenFault) && !has(Flag::ExcessError) => {
            match verdict.failed_count.zip(total) {
                Some((failed, total)) if verdict.diverged_count != Some(failed) => {
                    let [failed, total] = [failed, total].map(grouped);
                    format!("{failed} of {total} floats are outside {tolerance}")
                }
                _ => format!("{differing} differ from {oracle}, outside {tolerance}"),
            }
        }
        _ => format!("{differing} differ from {oracle}, all within {tolerance}"),
    };

    let caveat = match verdict.tripped() {
        Some(Guard::Canaries) => "; the kernel wrote out of bounds",
        Some(Guard::InputHashes) => "; the kernel changed an input",
        Some(Guard::SecondRun) => "; two runs gave different bits",
        Some(Guard::RowAlone) => "; a row has other bits when it runs alone",
        _ if has(Flag::UnwrittenOutput) => "; part of the output was never written",
        _ if has(Flag::AttributeInDoubt) => "; the oracle fits an attribute that was not given",
        _ if has(Flag::ProvenFault) => ", but a fault is proven",
        _ if has(Flag::ExcessError) => {
            ", but the errors as a whole are not those of a correct kernel"
        }
        _ if has(Flag::NoContent) => ", but all are NaN or have overflowed, so nothing was checked",
        _ if has(Flag::SuspectedFault) => ", but they are much further off than rounding goes",
        _ if has(Flag::OutsideBound) && has(Flag::OracleOutsideBound) => {
            ", and both are further from truth than the bound allows"
        }
        _ if has(Flag::OracleOutsideBound) => "; the oracle is the side that is too far from truth",
        _ if has(Flag::Vacuous) => ", but an output of zeros would have passed too",
        _ if has(Flag::CoarseText) => ", as far as the printed digits show",
        _ => "",
    };
    format!("{found}{caveat}.")
}

pub(crate) fn migration(cell: &MigrationCell) -> String {
    let (before, after) = (&cell.before_label, &cell.after_label);
    match (cell.contradiction(), &cell.reason, cell.status) {
        (Some(how), ..) => broken(how),
        (None, Some(reason), _) => reason.clone(),
        (None, None, MigrationStatus::ByteIdentical) => {
            format!("The “{after}” text has the bytes of the “{before}” one.")
        }
        (None, None, status) => status.meaning().to_owned(),
    }
}

pub(crate) fn broken(how: &str) -> String {
    format!("This cell is broken: {how}.")
}
