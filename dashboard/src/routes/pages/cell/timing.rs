//! What a kernel costs beside its baseline.

use congruence_schema::{Real, Samples, Timing};
use leptos::prelude::*;

use crate::view::charts;
use crate::view::components::table::facts;

pub(super) fn timing(timing: &Timing) -> AnyView {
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
