//! The headline counts.

use congruence_schema::{JoinState, Outcome, Overview, Summary, UNDER_EXERCISED_BELOW, grouped};
use leptos::prelude::*;

use super::mark::sign;

/// A count if it is shown, what it counts, and the outcome whose colour it takes when it is not zero.
type Count = (Option<u64>, &'static str, Option<Outcome>);

/// `counts` is of `cells`, which were chosen from `all`.
pub(crate) fn headline(cells: &Overview, all: &Overview, counts: &Summary) -> AnyView {
    use Outcome::{Close, Error, Failed, Identical, Inconclusive, Skipped};

    let platform =
        Summary::of_groups(cells.by_host.iter().filter(|it| it.state.is_platform_finding()));
    let (findings, outside) = (platform.failed, platform.outside_bound);
    let if_any = |count: u64| (count > 0).then_some(count);
    let oracle = [
        (Some(counts.bit_identical), "bit-identical", Some(Identical)),
        (Some(counts.within_tolerance), "within tolerance", Some(Close)),
        (Some(counts.failed - findings), "failed", Some(Failed)),
        (if_any(counts.errors), "errors", Some(Error)),
        (if_any(counts.inconclusive), "inconclusive", Some(Inconclusive)),
        (if_any(findings), "platform findings", None),
        (if_any(counts.skipped), "skipped", Some(Skipped)),
    ];
    let truth = [
        (Some(counts.matched), "matched", None),
        (Some(counts.improved), "improved", None),
        (Some(counts.comparable), "comparable", None),
        (Some(counts.inaccurate), "inaccurate", Some(Close)),
        (if_any(counts.unmeasured), "unmeasured", None),
        (if_any(counts.outside_bound - outside), "outside bound", Some(Failed)),
    ];
    let migration = [
        (Some(counts.migration_identical), "same text", Some(Identical)),
        (Some(counts.migration_changed), "changed", Some(Failed)),
        (if_any(counts.migration_equivalent), "equivalent", Some(Close)),
        (if_any(counts.migration_errors), "errors", Some(Error)),
    ];
    let population = [
        (Some(counts.floats_compared), "floats compared", None),
        (Some(counts.under_exercised), "under-exercised", None),
        (if_any(counts.population_unknown), "population unknown", None),
    ];

    let states = JoinState::of_ops(&cells.by_op, &all.by_op);
    let ops = |state| states.values().filter(|&&it| it == state).count();
    let join = format!(
        "ops: {} both · {} runtime-only · {} emitted-only",
        ops(JoinState::Both),
        ops(JoinState::RuntimeOnly),
        ops(JoinState::EmittedOnly),
    );
    let scope = match (grouped(counts.total), counts.vendor_tolerance) {
        (total, 0) => format!("of {total} runtime cells"),
        (total, wider) => {
            format!("of {total} runtime cells · {} need a vendor’s bound", grouped(wider))
        }
    };
    let threshold =
        format!("under-exercised: a cell of under {} floats", grouped(UNDER_EXERCISED_BELOW));
    view! {
        <div class="headline">
            {card("Against the oracle", &oracle, &scope)}
            {card("Migration", &migration, &join)}
            {card("Against truth", &truth, "the kernel’s error beside the oracle’s")}
            {card("Population", &population, &threshold)}
        </div>
    }
    .into_any()
}

fn card(title: &'static str, counts: &[Count], note: &str) -> AnyView {
    let figure = |&(count, label, outcome): &Count| {
        let count = count?;
        let class = if count == 0 { "zero" } else { outcome.map_or("neutral", Outcome::as_str) };
        Some(
            view! { <li class=class><strong>{grouped(count)}</strong>" "<span data-sign=outcome.map(sign)>{label}</span></li> },
        )
    };
    view! {
        <section class="card">
            <h2>{title}</h2>
            <p title=note.to_owned()>{note.to_owned()}</p>
            <ul>{counts.iter().filter_map(figure).collect_view()}</ul>
        </section>
    }
    .into_any()
}
