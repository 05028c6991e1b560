//! A row of `kernels` as a runtime cell.

use serde_json::Value;

use super::fields::{Fields, brief};
use super::json::whole;
use super::write::shown_status;
use crate::{
    AccuracyClass, Aliases, Backend, Claim, Finding, Flag, Real, RuntimeCell, Status,
    UNDER_EXERCISED_BELOW, Verdict,
};

/// The oracle of a row that names none.
const UNNAMED_ORACLE: &str = "an unnamed oracle";

/// The fields of a cell that are read one by one below.
const APART: &[&str] = &[
    "kernel",
    "op",
    "backend",
    "device",
    "dtype",
    "shape",
    "oracle",
    "status",
    "total_floats",
    "diverged_count",
    "max_ulp",
    "abs_max",
    "accuracy_class",
    "mean_abs_err_ours",
    "mean_abs_err_stock",
    "correctly_rounded_ours",
    "correctly_rounded_stock",
    "owner",
    "flags",
];

pub(super) fn read(fields: &mut Fields, aliases: &Aliases) -> Finding {
    let mut claim = Claim::default();
    let case = case(fields, aliases, &mut claim);
    let (mut cell, unfit) = fields.laid_over(case, APART);
    for name in unfit {
        match fields.get(name) {
            Some(Value::String(text)) if ["variant", "suite"].contains(&name) => {
                claim.unknown_names.insert(name.to_owned(), text.clone());
            }
            Some(value) => {
                note(&mut cell.verdict, format!("Its `{name}`, {}, was not read.", brief(value)));
            }
            None => {}
        }
    }
    if fields.get("backend").is_none() {
        let backend = cell.backend.meaning();
        note(&mut cell.verdict, format!("Its row names no backend, and is shown as {backend}."));
    }
    (claim.diagnosis, claim.note) = (fields.text("diagnosis"), fields.text("note"));

    let verdict = &mut cell.verdict;
    let stated = status(fields, verdict);
    figures(fields, verdict);
    flags(fields, verdict);
    // A row that was exported as broken has its reasons with it.
    if fields.get("broken").is_none() || fields.broken.is_empty() {
        contradictions(fields, verdict, stated);
    }
    fields.expect_outcome(verdict.outcome());
    if !fields.broken.is_empty() {
        verdict.flags.insert(Flag::BrokenMeasurement);
        if verdict.status == Status::Skipped {
            verdict.status = Status::Error;
        }
        if verdict.status == Status::Error && verdict.reason.is_none() {
            verdict.reason = Some(crate::cell::sentence::broken(&fields.broken.join("; ")));
        }
    }
    claim.broken = std::mem::take(&mut fields.broken);
    verdict.claim = Some(claim);
    cell.into()
}

/// What was run, with no verdict yet.
fn case(fields: &mut Fields, aliases: &Aliases, claim: &mut Claim) -> RuntimeCell {
    let (kernel, op) = fields.names("kernel", aliases);
    let (named, device) = (fields.text("backend"), fields.text("device"));
    let backend = match named.as_deref() {
        None => device.as_deref().and_then(backend).or(Some(Backend::Cpu)),
        Some(name) if name.eq_ignore_ascii_case("gpu") => {
            device.as_deref().and_then(backend).filter(|&it| it != Backend::Cpu)
        }
        Some(name) => backend(name),
    };
    // It has to stand in some column, and must not be green in another backend's.
    if let (None, Some(name)) = (backend, named) {
        let shown = brief(&name.as_str().into());
        fields.fault(format!("`backend` is {shown}, not cpu, cuda, metal or webgpu"));
        claim.unknown_names.insert("backend".to_owned(), name);
    }
    let dtype = fields.text("dtype").and_then(|name| {
        let dtype = name.to_lowercase().trim_start_matches("torch.").parse().ok();
        claim.unknown_names.extend(dtype.is_none().then(|| ("dtype".to_owned(), name)));
        dtype
    });
    let backend = backend.unwrap_or(Backend::Cpu);
    let shape = fields.read("shape", "text or a list of sizes", shape);
    let oracle = fields.text("oracle").unwrap_or_else(|| UNNAMED_ORACLE.to_owned());
    RuntimeCell { op, kernel, backend, device, dtype, shape, oracle, ..RuntimeCell::default() }
}

/// Also by PyTorch's names for devices, such as `cuda:0` and `mps`.
fn backend(name: &str) -> Option<Backend> {
    match name.to_lowercase().split(':').next()? {
        "mps" => Some(Backend::Metal),
        "wgpu" => Some(Backend::Webgpu),
        name => name.parse().ok(),
    }
}

fn shape(value: &Value) -> Option<String> {
    let size = |value| whole(value).map(|size| size.to_string());
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Array(sizes) => Some(sizes.iter().map(size).collect::<Option<Vec<_>>>()?.join("x")),
        _ => size(value),
    }
}

/// Sets the verdict's status, and returns the one that the row shows.
fn status(fields: &mut Fields, verdict: &mut Verdict) -> Option<Status> {
    if fields.get("status").is_none() {
        fields.fault("it has no `status`");
    }
    let stated = fields.read("status", "a known status", |value| {
        let text = value.as_str()?.trim();
        let Some(ulps) = text.strip_prefix("PASS_WITHIN_") else { return text.parse().ok() };
        let ulps: u64 = ulps.strip_suffix("_ULP")?.parse().ok()?;
        verdict.tolerance = Some(format!("ulp:{ulps}"));
        Some(Status::PassUlpTolerance)
    })?;
    verdict.status = fields.if_fits("measured_status").unwrap_or(stated);
    Some(stated)
}

fn figures(fields: &mut Fields, verdict: &mut Verdict) {
    verdict.total_floats = fields.count("total_floats");
    verdict.diverged_count = fields.count("diverged_count");
    verdict.max_ulp = fields.count("max_ulp");
    verdict.abs_max = fields.distance("abs_max");
    verdict.mean_abs_err_ours = fields.distance("mean_abs_err_ours");
    verdict.mean_abs_err_stock = fields.distance("mean_abs_err_stock");
    verdict.correctly_rounded_ours = fields.count("correctly_rounded_ours");
    verdict.correctly_rounded_stock = fields.count("correctly_rounded_stock");
    verdict.owner = fields.text("owner");
    verdict.fresh_seed = fields.if_fits("fresh_seed").unwrap_or(false);
    verdict.sweep = fields.if_fits("sweep");
    verdict.timing = fields.if_fits("timing");
    // One hash by itself shows nothing, and would pass for a difference.
    let lone = verdict.output_sha256.is_some() != verdict.oracle_sha256.is_some();
    if lone && fields.get("outcome").is_none() {
        (verdict.output_sha256, verdict.oracle_sha256) = (None, None);
    }
    let class = fields.read("accuracy_class", "a known class", |it| it.as_str()?.parse().ok());
    verdict.accuracy_class = class.unwrap_or(match verdict.status {
        Status::BitIdentical => AccuracyClass::Matched,
        _ => AccuracyClass::Unmeasured,
    });
}

fn flags(fields: &Fields, verdict: &mut Verdict) {
    let stated = fields.get("flags").map_or(&[][..], |flags| {
        flags.as_array().map_or(std::slice::from_ref(flags), Vec::as_slice)
    });
    let mut unknown = Vec::new();
    for value in stated {
        match value.as_str().and_then(|name| name.parse().ok()) {
            Some(flag) => drop(verdict.flags.insert(flag)),
            None => unknown.push(value.clone()),
        }
    }
    if !unknown.is_empty() {
        note(verdict, format!("Of its `flags`, {} was not read.", brief(&unknown.into())));
    }
    if !matches!(verdict.status, Status::Error | Status::Skipped) {
        verdict.flags.extend(match verdict.total_floats {
            None => Some(Flag::PopulationUnknown),
            Some(count) => (count < UNDER_EXERCISED_BELOW).then_some(Flag::UnderExercised),
        });
    }
}

/// What breaks any verdict, and then what only a checker other than Congruence can get wrong.
fn contradictions(fields: &mut Fields, verdict: &mut Verdict, stated: Option<Status>) {
    let same_bits = fields.truth("bit_identical");
    let Some(stated) = stated else { return };
    if verdict.status != stated && shown_status(verdict) != stated {
        fields.fault(format!("its status is {stated}, and it was measured as {}", verdict.status));
        verdict.status = stated;
    }
    if let Some(same) = same_bits.filter(|&same| same != (stated == Status::BitIdentical)) {
        fields.fault(format!("its status is {stated}, and `bit_identical` is {same}"));
    }
    if let Some(how) = verdict.contradiction() {
        fields.fault(how);
    }

    let identical = verdict.status == Status::BitIdentical;
    let (ours, stock) = (verdict.mean_abs_err_ours, verdict.mean_abs_err_stock);
    let errors = ours.zip(stock).and_then(|(ours, stock)| ours.partial_cmp(&stock));
    let rounded = [verdict.correctly_rounded_ours, verdict.correctly_rounded_stock];
    let rounded_apart = matches!(rounded, [Some(ours), Some(stock)] if ours != stock);
    let too_many =
        |count: &Option<u64>| count.zip(verdict.total_floats).is_some_and(|(n, of)| n > of);
    let ulps = verdict.tolerance.as_deref().and_then(|it| it.strip_prefix("ulp:")?.parse().ok());
    let beyond = verdict.max_ulp.zip(ulps).is_some_and(|(found, most): (u64, u64)| found > most);
    // Congruence's own classes come from a test over the elements, which the means need not follow.
    let backwards = fields.get("outcome").is_none()
        && match verdict.accuracy_class {
            AccuracyClass::Improved => errors.is_some_and(|order| order.is_gt()),
            AccuracyClass::Inaccurate => errors.is_some_and(|order| order.is_lt()),
            _ => false,
        };
    for (broken, how) in [
        (
            identical && verdict.abs_max > Some(Real(0.0)),
            "it claims the same bits, and its figures show a difference",
        ),
        (
            identical && (errors.is_some_and(|order| order.is_ne()) || rounded_apart),
            "it claims the same bits, and another error than the oracle's",
        ),
        (
            too_many(&verdict.diverged_count) || rounded.iter().any(too_many),
            "it counts more elements than it compared",
        ),
        (verdict.status == Status::PassUlpTolerance && beyond, "`max_ulp` is beyond its tolerance"),
        (backwards, "its mean errors say the opposite of its accuracy class"),
    ] {
        if broken {
            fields.fault(how);
        }
    }
}

/// A row that has been exported and imported again has its notes already.
fn note(verdict: &mut Verdict, text: String) {
    if !verdict.notes.contains(&text) {
        verdict.notes.push(text);
    }
}
