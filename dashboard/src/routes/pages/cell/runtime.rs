//! A runtime cell's causes, charts and figures.

use congruence_ledger::{Error, Ledger};
use congruence_numerics::{ErrorMap, element_value};
use congruence_schema::{
    Compilation, Entry, Excerpt, Real, RuntimeCell, Samples, Timing, WorstInput,
};
use leptos::prelude::*;

use super::history::Past;
use crate::view::charts;
use crate::view::components::evidence;
use crate::view::components::table::{facts, or_dash, samples, table};

/// What is kept of its outputs, if anything is.
pub(super) async fn sample(cell: &RuntimeCell, ledger: &Ledger) -> Result<Option<Excerpt>, Error> {
    let Some(id) = cell.verdict.sample else { return Ok(None) };
    let Some(Entry::Sample(sample)) = ledger.entry(id).await? else { return Ok(None) };
    Ok(Some(sample))
}

pub(super) fn evidence(cell: &RuntimeCell, sample: Option<&Excerpt>, past: &Past) -> AnyView {
    let map = sample.and_then(|it| ErrorMap::from_sketch(it.map.as_ref()?));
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
        {worst_inputs(cell)}
        <div class="panels charts">
            {sample.and_then(|it| charts::spectra(it.spectra.as_ref()?))}
            {sample.and_then(|it| charts::slices(it.slices.as_ref()?))}
            {charts::histogram(&verdict.ulp_histogram)}
            {map.map(|map| charts::error_map(&map, true))}
            {charts::against_truth(verdict)}
            {past.chart()}
        </div>
        {evidence::elements(cell)}
        {verdict.timing.as_deref().map(timing)}
        <div class="panels">{measured}{case(cell)}{verdict.compilation.as_ref().map(compilation)}</div>
    }
    .into_any()
}

/// Those of a sweep.
fn worst_inputs(cell: &RuntimeCell) -> Option<AnyView> {
    let (sweep, dtype) = (cell.verdict.sweep.as_ref()?, cell.dtype?);
    let row = |WorstInput { input, ours, truth, error_ulp }: &WorstInput| {
        let [x, y] = [input, ours].map(|bits| or_dash(element_value(dtype, bits)));
        let truth = format!("{:?}", truth.0);
        samples([error_ulp.to_string(), x, input.clone(), y, ours.clone(), truth])
    };
    let headings = ["ULP from truth", "Input", "Bits", "Kernel", "Bits", "Truth"];
    table("Worst inputs of the sweep", &headings, sweep.worst_inputs.iter().map(row).collect())
}

fn case(cell: &RuntimeCell) -> AnyView {
    let variant = cell.variant.map(|it| format!(", {it}")).unwrap_or_default();
    let version = cell.oracle_version.as_ref().map(|it| format!(", version {it}"));
    let software = if cell.software_device { ", a software device" } else { "" };
    let lines = [
        ("Kernel", cell.kernel.clone() + &variant),
        ("Owner", or_dash(cell.verdict.owner.as_ref())),
        ("Device", or_dash(cell.device.as_ref()) + software),
        ("Driver", or_dash(cell.driver.as_ref())),
        ("Oracle", cell.oracle.clone() + &version.unwrap_or_default()),
        ("Inputs", evidence::inputs(cell)),
        ("Attributes", evidence::attributes(cell)),
        ("Dtype", or_dash(cell.dtype)),
        ("Suite", or_dash(cell.suite)),
        ("Seed", or_dash(cell.seed)),
    ];
    facts("Case", lines.into_iter().filter(|(_, value)| !["", "–"].contains(&value.as_str())))
}

fn compilation(compiled: &Compilation) -> AnyView {
    let lines = [
        ("Compiler", Some(compiled.compiler.clone())),
        ("Options", Some(compiled.options.join(" "))),
        ("Compute capability", compiled.compute_capability.clone()),
        ("Registers", compiled.registers.map(|count| count.to_string())),
        ("Local memory", compiled.local_bytes.map(|bytes| format!("{bytes} bytes"))),
    ];
    facts("Compilation", lines)
}

/// What a kernel costs beside its baseline.
fn timing(timing: &Timing) -> AnyView {
    let Timing { kernel, baseline, ratio, ratio_low, ratio_high, drift, .. } = timing;
    let sides = |of: &dyn Fn(&Samples) -> String| {
        format!("kernel {}\nbaseline {}", of(kernel), of(baseline))
    };
    let pairs = kernel.samples_ns.len();
    let lines = [
        ("Baseline", timing.against.clone()),
        ("Time ÷ baseline’s", format!("{ratio}, the median of {pairs} pairs")),
        ("95% interval", format!("{ratio_low} to {ratio_high}")),
        ("Recheck ÷ baseline", drift.to_string()),
        ("In the kernel", sides(&|it| format!("{}, {} clock", span(it.median_ns), it.clock))),
        ("In transfers", sides(&|it| span(it.median_transfer_ns()))),
        ("In compiling", sides(&|it| span(it.compile_ns))),
    ];
    view! {
        <div id="timing" class="panels charts" data-key="timing">
            {charts::timing(timing, span)}
            {facts("Timing, which changes no verdict", lines)}
        </div>
    }
    .into_any()
}

/// Nanoseconds, in their largest useful unit.
fn span(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|(size, _)| nanoseconds as f64 >= *size) {
        Some((size, unit)) if nanoseconds as f64 >= 100.0 * size => {
            format!("{:.0} {unit}", nanoseconds as f64 / size)
        }
        Some((size, unit)) => format!("{} {unit}", Real(nanoseconds as f64 / size)),
        None if nanoseconds == 0 => "0".to_owned(),
        None => format!("{nanoseconds} ns"),
    }
}
