//! A runtime cell's causes and figures, as its page and the stand-alone report both show them.

use congruence_numerics::{element_text, element_value};
use congruence_schema::{
    AccuracyClass, Cause, Confidence, Dtype, Element, Guard, Outcome, RuntimeCell, Verdict, grouped,
};
use leptos::prelude::*;

use super::table::{facts, listed, or_dash, panel, samples, table};

pub(crate) fn inputs(cell: &RuntimeCell) -> String {
    listed(cell.inputs.iter().map(|(name, shape)| format!("{name} {shape:?}")))
}

pub(crate) fn attributes(cell: &RuntimeCell) -> String {
    listed(cell.attributes.iter().map(|(name, value)| format!("{name}={value}")))
}

/// Its flags, and what was assumed.
pub(crate) fn caveats(verdict: &Verdict) -> AnyView {
    let flags = verdict.flags.iter().map(
        |flag| view! { <p class="notice"><code>{flag.as_str()}</code>" "{flag.meaning()}</p> },
    );
    let notes = verdict.notes.iter().map(|note| view! { <p class="notice">{note.clone()}</p> });
    view! { {flags.collect_view()}{notes.collect_view()} }.into_any()
}

pub(crate) fn causes(verdict: &Verdict) -> Option<AnyView> {
    let cause = |Cause { cause, confidence, evidence, remedy }: Cause| {
        let proof = if confidence == Confidence::Proven { "Proof. " } else { "Evidence. " };
        view! {
            <li>
                <h3><code>{cause}</code>" "<span class=confidence.as_str() title=confidence.meaning()>{confidence.as_str()}</span></h3>
                <p><b>{proof}</b>{evidence}</p>
                <p><b>"Remedy. "</b>{remedy}</p>
            </li>
        }
    };
    let all = verdict.causes.iter().cloned().map(cause).collect_view();
    (!verdict.causes.is_empty()).then(|| panel("Cause", view! { <ul class="causes">{all}</ul> }))
}

/// The first element that differs, and the worst.
pub(crate) fn elements(cell: &RuntimeCell) -> Option<AnyView> {
    let headings = [
        "Which",
        "Element",
        "Kernel",
        "Bits",
        "Oracle",
        "Bits",
        "ULP apart",
        "Truth",
        "Default allowance",
    ];
    let first = cell.verdict.first.iter().map(|first| ("first", first));
    let worst = cell.verdict.worst.iter().map(|worst| ("worst", worst));
    table("Worst elements", &headings, worst.chain(first).map(|it| element(it, cell)).collect())
}

pub(crate) fn against_oracle(verdict: &Verdict) -> AnyView {
    let source = verdict.tolerance_source.as_ref().map(|source| format!(" ({source})"));
    let lines = [
        ("Floats compared", count(verdict.total_floats)),
        ("With other bits", count(verdict.diverged_count)),
        ("That made it fail", count(verdict.failed_count)),
        ("Max ULP", count(verdict.max_ulp)),
        ("Max difference", or_dash(verdict.abs_max)),
        ("Tolerance", or_dash(verdict.tolerance.as_ref()) + &source.unwrap_or_default()),
    ];
    facts("Against the oracle", lines)
}

/// The tightest tolerance of each kind that the output meets.
pub(crate) fn tolerances(verdict: &Verdict) -> AnyView {
    let same = verdict.accuracy_class == AccuracyClass::Matched;
    let words = match (same, verdict.tightest.is_empty()) {
        (true, _) => "The bits are the oracle’s, so every tolerance against it passes.",
        (false, false) => "The tightest of each kind. Anything tighter fails.",
        (false, true) if verdict.claim.is_some() => "Its file does not say.",
        (false, true) => "None is known to pass.",
    };
    let exact = same.then(|| "exact".to_owned());
    let names = verdict.tightest.iter().cloned().chain(exact);
    let names = names.map(|name| view! { <li><code>{name}</code></li> }).collect_view();
    let is_overruled =
        verdict.outcome() == Outcome::Failed && (same || !verdict.tightest.is_empty());
    let overruled =
        is_overruled.then_some(" A tolerance that passes does not make the kernel right.");
    let content = view! { <ul class="chips">{names}</ul><p class="aside">{words}{overruled}</p> };
    panel("Tolerances that would pass", content)
}

/// The proof that the comparison could fail, and what was watched while the kernel ran.
pub(crate) fn controls(verdict: &Verdict) -> AnyView {
    let control = verdict.control.map(|control| {
        let seen = if control.detected { "was caught" } else { "was missed" };
        format!("a bit flipped in element {} {seen}", grouped(control.flipped))
    });
    let guard = |&guard: &Guard| {
        let state = match (verdict.guards.contains(&guard), verdict.flags.contains(&guard.flag())) {
            (_, true) => format!("tripped: {}", guard.flag()),
            (true, _) => "held".to_owned(),
            _ => "not run".to_owned(),
        };
        let name = match guard {
            Guard::Canaries => "Canaries",
            Guard::InputHashes => "Inputs read back",
            Guard::SecondRun => "Second run",
            Guard::RowAlone => "One row alone",
        };
        (name, state)
    };
    let guards = Guard::ALL.iter().filter(|_| !verdict.guards.is_empty()).map(guard);
    let control = ("Control", control.unwrap_or("not run".to_owned()));
    facts("Controls and guards", [control].into_iter().chain(guards))
}

pub(crate) fn against_truth(verdict: &Verdict) -> AnyView {
    let sides = |[ours, stock]: [String; 2]| format!("kernel {ours}\noracle {stock}");
    let errors = [verdict.mean_abs_err_ours, verdict.mean_abs_err_stock];
    let rounded = [verdict.correctly_rounded_ours, verdict.correctly_rounded_stock];
    let lines = [
        ("Accuracy", format!("{}. {}", verdict.accuracy_class, verdict.accuracy_class.meaning())),
        ("Mean error", sides(errors.map(or_dash))),
        ("Correctly rounded", sides(rounded.map(count))),
        ("Outside default bound", count(verdict.outside_bound_count)),
        ("Max error ÷ allowance", or_dash(verdict.max_bound_ratio)),
        ("RMS error ÷ one rounding’s", or_dash(verdict.rounding_cost)),
    ];
    facts("Against truth", lines)
}

fn count(count: Option<u64>) -> String {
    or_dash(count.map(grouped))
}

fn element((why, element): (&str, &Element), cell: &RuntimeCell) -> Vec<AnyView> {
    let (dtype, swept) = (cell.dtype.unwrap_or(Dtype::Float32), cell.verdict.sweep.is_some());
    let decimal = |bits: &str| or_dash(element_value(dtype, bits));
    samples([
        why.to_owned(),
        match element.index[..] {
            [bits] if swept => format!("x = {}", element_text(dtype, bits as u64)),
            _ => format!("{:?}", element.index),
        },
        decimal(&element.ours),
        element.ours.clone(),
        decimal(&element.stock),
        element.stock.clone(),
        count(element.ulp),
        or_dash(element.truth.map(|truth| format!("{:?}", truth.0))),
        or_dash(element.allowance),
    ])
}
