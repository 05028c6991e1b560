//! A runtime cell's causes, charts and figures.

use congruence_ledger::{Error, Ledger};
use congruence_numerics::ErrorMap;
use congruence_schema::{Compilation, Entry, RuntimeCell, Timeline};
use leptos::prelude::*;

use crate::charts;
use crate::components::evidence;
use crate::components::table::{attributes, device, facts, or_dash};

/// The map that is kept with its sample, if there is one.
pub(super) async fn map(cell: &RuntimeCell, ledger: &Ledger) -> Result<Option<ErrorMap>, Error> {
    let Some(id) = cell.verdict.sample else { return Ok(None) };
    let Some(Entry::Sample(sample)) = ledger.entry(id).await? else { return Ok(None) };
    Ok(sample.map.as_ref().and_then(ErrorMap::from_sketch))
}

pub(super) fn evidence(cell: &RuntimeCell, map: Option<&ErrorMap>, timeline: &Timeline) -> AnyView {
    let verdict = &cell.verdict;
    // A claim may have figures and no population.
    let has_figures =
        verdict.total_floats.or(verdict.max_ulp).is_some() || verdict.abs_max.is_some();
    let measured = has_figures.then(|| {
        view! {
            {evidence::tolerances(verdict)}
            {evidence::against_oracle(verdict)}
            {evidence::against_truth(verdict)}
            {evidence::controls(verdict)}
        }
    });
    view! {
        {evidence::causes(verdict)}
        <div class="panels charts">
            {charts::histogram(&verdict.ulp_histogram)}
            {map.map(|map| charts::error_map(map, true))}
            {charts::against_truth(verdict)}
            {charts::history(timeline)}
        </div>
        {evidence::elements(cell)}
        <div class="panels">{measured}{case(cell)}{verdict.compilation.as_ref().map(compilation)}</div>
    }
    .into_any()
}

fn case(cell: &RuntimeCell) -> AnyView {
    let inputs = cell.inputs.iter().map(|(name, shape)| format!("{name} {shape:?}"));
    let with = |name: &String, more: Option<String>| {
        more.map_or(name.clone(), |it| format!("{name}, {it}"))
    };
    let mut lines = vec![
        ("Kernel", with(&cell.kernel, cell.variant.map(|it| it.to_string()))),
        ("Owner", cell.verdict.owner.clone().unwrap_or_default()),
        ("Device", device(cell)),
        ("Driver", or_dash(cell.driver.as_ref())),
        (
            "Oracle",
            with(&cell.oracle, cell.oracle_version.as_ref().map(|it| format!("version {it}"))),
        ),
        ("Inputs", Vec::from_iter(inputs).join(", ")),
        ("Attributes", attributes(cell)),
        ("Dtype", or_dash(cell.dtype)),
        ("Suite", or_dash(cell.suite)),
        ("Seed", or_dash(cell.seed)),
    ];
    lines.retain(|(_, value)| !["", "–"].contains(&value.as_str()));
    facts("Case", lines)
}

fn compilation(compiled: &Compilation) -> AnyView {
    let lines = [
        ("Compiler", Some(compiled.compiler.clone())),
        ("Options", Some(compiled.options.join(" "))),
        ("Compute capability", compiled.compute_capability.clone()),
        ("Registers", compiled.registers.map(|count| count.to_string())),
        ("Local memory", compiled.local_bytes.map(|bytes| format!("{bytes} bytes"))),
    ];
    facts(
        "Compilation",
        lines.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
    )
}
