//! What `check` found, as one page that needs no server, script or network.

use congruence_numerics::{Checked, Dump, FilesChecked};
use congruence_schema::{Outcome, Real};
use leptos::prelude::*;

use crate::view::assets::STYLE;
use crate::view::charts;
use crate::view::components::evidence::{self, against_oracle, against_truth};
use crate::view::components::mark::Mark;
use crate::view::components::table::{facts, or_dash, table};

/// How many tensors of a dump are shown in full.
const DETAILED: usize = 6;

/// A whole HTML document.
pub fn report(result: &FilesChecked) -> String {
    let html = Owner::new().with(|| {
        let (title, content) = match result {
            FilesChecked::One(checked) => (checked.headline(), tensor(checked)),
            FilesChecked::Many(dump) => (dump.headline(), many(dump)),
        };
        view! {
            <html lang="en" class="desk">
                <head>
                    <meta charset="utf-8" />
                    <meta name="viewport" content="width=device-width, initial-scale=1" />
                    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'" />
                    <title>{format!("{title} · Congruence")}</title>
                    <style inner_html=STYLE></style>
                </head>
                <body>
                    <header class="bar"><span class="brand">"Congruence"</span></header>
                    <main>{content}</main>
                </body>
            </html>
        }
        .to_html()
    });
    format!("<!DOCTYPE html>{html}")
}

fn mark(checked: &Checked) -> AnyView {
    view! { <Mark outcome=checked.verdict().outcome() label=checked.word().to_string() /> }
        .into_any()
}

fn tensor(checked: &Checked) -> AnyView {
    let (cell, verdict) = (&checked.cell, checked.verdict());
    let mut case = vec![
        ("Kernel (candidate)", cell.kernel.clone()),
        ("Oracle (reference)", cell.oracle.clone()),
        ("Inputs", evidence::inputs(cell)),
        ("Attributes", evidence::attributes(cell)),
        ("Input hash", verdict.input_sha256.clone().unwrap_or_default()),
        ("Kernel hash", or_dash(verdict.output_sha256.as_ref())),
        ("Oracle hash", or_dash(verdict.oracle_sha256.as_ref())),
    ];
    case.retain(|(_, value)| !value.is_empty());
    view! {
        <section class="lead">
            <h1>{format!("{} against {}", cell.kernel, cell.oracle)}</h1>
            <p class="verdict verbatim">{mark(checked)}" "{checked.headline()}</p>
            {checked.blame().map(|blame| view! { <p>{blame}</p> })}
            <div class="notices">{evidence::caveats(verdict)}</div>
        </section>
        {evidence::causes(verdict)}
        <div class="panels charts">
            {verdict.excerpt.as_ref().and_then(|it| charts::spectra(it.spectra.as_ref()?))}
            {verdict.excerpt.as_ref().and_then(|it| charts::slices(it.slices.as_ref()?))}
            {checked.map.as_ref().map(|map| charts::error_map(map, false))}
            {charts::histogram(&verdict.ulp_histogram)}
        </div>
        <div class="panels">
            {against_oracle(verdict)}
            {verdict.outside_bound_count.map(|_| against_truth(verdict))}
            {evidence::tolerances(verdict)}
            {evidence::controls(verdict)}
            {facts("Case", case)}
        </div>
        {evidence::elements(cell)}
    }
    .into_any()
}

fn many(dump: &Dump) -> AnyView {
    let row = |checked: &Checked| {
        let cause = checked.verdict().causes.first().map(|first| first.cause.clone());
        let error = checked.verdict().total_floats.map(|_| Real(checked.relative_error));
        let texts =
            [checked.cell.kernel.clone(), or_dash(error), checked.headline(), or_dash(cause)];
        [mark(checked)].into_iter().chain(texts.map(IntoAny::into_any)).collect()
    };
    let unpaired = [
        ("Only in the reference", &dump.only_in_reference),
        ("Only in the candidate", &dump.only_in_candidate),
        ("Not compared", &dump.not_compared),
    ];
    let unpaired = unpaired.into_iter().filter(|(_, names)| !names.is_empty());
    let unpaired = unpaired.map(
        |(side, names)| view! { <p class="notice">{format!("{side}: {}", names.join(", "))}</p> },
    );
    let first = dump.first_divergent();
    let later = dump.tensors.iter().filter(|&checked| {
        checked.verdict().outcome() == Outcome::Failed
            && first.is_none_or(|first| !std::ptr::eq(first, checked))
    });
    view! {
        <section class="lead">
            <h1>{first.map_or(if dump.outcome() < Outcome::Error { "No tensor diverges" } else { "Not every tensor was checked" }.to_owned(), |first| format!("The error jumps at {}", first.cell.kernel))}</h1>
            <p class="verdict verbatim"><Mark outcome=dump.outcome() label=dump.word().to_string() />" "{dump.headline()}</p>
            <div class="notices">{unpaired.collect_view()}</div>
        </section>
        {first.map(tensor)}
        {table("Every tensor", &["Verdict", "Tensor", "Relative RMS error", "Finding", "Cause"], dump.tensors.iter().map(row).collect())}
        {later.take(DETAILED - 1).map(tensor).collect_view()}
    }
    .into_any()
}
