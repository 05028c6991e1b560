//! The headline counts.

use congruence_schema::{
    Flag, JoinState, Outcome, RecordedCell, Summary, UNDER_EXERCISED_BELOW, grouped,
};
use leptos::prelude::*;

use super::mark::sign;
use crate::model::live_snapshot::LiveSnapshot;

/// A count, what it counts, and the outcome whose colour it takes when it is not zero.
type Count = (u64, &'static str, Option<Outcome>);

/// `counts` is of `cells`, which were chosen from `all`.
pub(crate) fn headline(
    cells: &[&RecordedCell],
    all: &[RecordedCell],
    counts: &Summary,
    live: &LiveSnapshot,
) -> AnyView {
    use Outcome::{Close, Error, Failed, Identical, Inconclusive, Skipped};

    let platform = cells.iter().filter(|it| live.is_platform_finding(it));
    let of_platform =
        |is: fn(&RecordedCell) -> bool| platform.clone().filter(|it| is(it)).count() as u64;
    let findings = of_platform(|it| it.outcome == Failed);
    let outside = of_platform(|it| {
        it.cell.finding.runtime().is_some_and(|it| it.verdict.flags.contains(&Flag::OutsideBound))
    });
    let oracle = shown(
        [
            (counts.bit_identical, "bit-identical", Some(Identical)),
            (counts.within_tolerance, "within tolerance", Some(Close)),
            (counts.failed - findings, "failed", Some(Failed)),
        ],
        [
            (counts.errors, "errors", Some(Error)),
            (counts.inconclusive, "inconclusive", Some(Inconclusive)),
            (findings, "platform findings", None),
            (counts.skipped, "skipped", Some(Skipped)),
        ],
    );
    let truth = shown(
        [
            (counts.matched, "matched", None),
            (counts.improved, "improved", None),
            (counts.comparable, "comparable", None),
            (counts.inaccurate, "inaccurate", Some(Close)),
        ],
        [
            (counts.unmeasured, "unmeasured", None),
            (counts.outside_bound - outside, "outside bound", Some(Failed)),
        ],
    );
    let migration = shown(
        [
            (counts.migration_identical, "same text", Some(Identical)),
            (counts.migration_changed, "changed", Some(Failed)),
        ],
        [
            (counts.migration_equivalent, "equivalent", Some(Close)),
            (counts.migration_errors, "errors", Some(Error)),
        ],
    );
    let population = shown(
        [
            (counts.floats_compared, "floats compared", None),
            (counts.under_exercised, "under-exercised", None),
        ],
        [(counts.population_unknown, "population unknown", None)],
    );

    let states = JoinState::of_ops(cells, all);
    let ops = |state| states.values().filter(|&&it| it == state).count();
    let join = format!(
        "ops: {} both · {} runtime-only · {} emitted-only",
        ops(JoinState::Both),
        ops(JoinState::RuntimeOnly),
        ops(JoinState::EmittedOnly),
    );
    let scope = match (grouped(counts.total), counts.vendor_tolerance) {
        (total, 0) => format!("of {total} runtime cells"),
        (total, wider) => format!("of {total} runtime cells · {wider} need a vendor’s bound"),
    };
    let threshold =
        format!("under-exercised: a cell of under {} floats", grouped(UNDER_EXERCISED_BELOW));
    view! {
        <div class="headline">
            <Card title="Against the oracle" counts=oracle note=scope />
            <Card title="Migration" counts=migration note=join />
            <Card title="Against truth" counts=truth note="the kernel’s error beside the oracle’s" />
            <Card title="Population" counts=population note=threshold />
        </div>
    }
    .into_any()
}

fn shown<const A: usize, const B: usize>(
    always: [Count; A],
    unless_zero: [Count; B],
) -> Vec<Count> {
    always.into_iter().chain(unless_zero.into_iter().filter(|&(count, ..)| count > 0)).collect()
}

#[component]
fn Card(title: &'static str, counts: Vec<Count>, #[prop(into)] note: String) -> impl IntoView {
    let figure = |(count, label, outcome): Count| {
        let class = if count == 0 { "zero" } else { outcome.map_or("neutral", Outcome::as_str) };
        view! { <li class=class><strong>{grouped(count)}</strong>" "<span data-sign=outcome.map(sign)>{label}</span></li> }
    };
    view! {
        <section class="card">
            <h2>{title}</h2>
            <p title=note.clone()>{note.clone()}</p>
            <ul>{counts.into_iter().map(figure).collect_view()}</ul>
        </section>
    }
}
