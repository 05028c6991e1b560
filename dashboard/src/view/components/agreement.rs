//! Which kernels of one op give each other's bits.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use congruence_ledger::States;
use congruence_schema::{Backend, Outcome, RecordedCell, SWEEP, grouped};
use leptos::prelude::*;

use super::table::{panel, scrolling};

/// The most rows, and columns.
const MOST: usize = 24;

/// Something that gave outputs. Two hosts with one device model may differ, so each has its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source<'a> {
    Oracle { name: &'a str, collector: &'a str },
    Kernel { backend: Backend, name: &'a str, device: &'a str, collector: &'a str },
}

/// The output's hash for each case. A case that has given two outputs agrees with nothing.
type Outputs<'a> = HashMap<String, Option<&'a str>>;

/// Only what was measured here takes part, and only on the very same inputs.
pub(crate) fn agreement(cells: &[&RecordedCell], states: &States) -> Option<AnyView> {
    let (mut sources, mut stale) = (BTreeMap::<Source, Outputs>::new(), BTreeSet::new());
    for recorded in cells.iter().filter(|it| it.outcome != Outcome::Error) {
        let Some(cell) = recorded.runtime().filter(|it| it.verdict.claim.is_none()) else {
            continue;
        };
        let (verdict, collector) = (&cell.verdict, &*recorded.cell.collector);
        // A sweep's attributes say what its inputs are.
        let inputs = verdict.input_sha256.as_deref().or(verdict.sweep.as_ref().map(|_| SWEEP));
        let Some((inputs, device)) = inputs.zip(cell.device.as_deref()) else {
            continue;
        };
        let case =
            serde_json::json!([inputs, cell.inputs, cell.dtype, cell.attributes]).to_string();
        let kernel =
            Source::Kernel { backend: cell.backend, name: &cell.kernel, device, collector };
        stale.extend(states.of(recorded).is_stale().then_some(kernel));
        let oracle = Source::Oracle { name: &cell.oracle, collector };
        let varies = verdict.flags.contains(&congruence_schema::Flag::Nondeterminism);
        for (source, hash, varies) in
            [(kernel, &verdict.output_sha256, varies), (oracle, &verdict.oracle_sha256, false)]
        {
            if let Some(hash) = hash.as_deref() {
                let known =
                    sources.entry(source).or_default().entry(case.clone()).or_insert(Some(hash));
                *known = known.filter(|&known| known == hash && !varies);
            }
        }
    }
    let hosts: BTreeSet<&str> = cells.iter().map(|it| &*it.cell.collector).collect();
    let shown: Vec<_> = sources.iter().take(MOST).collect();
    let numbers = (1..=shown.len()).map(|nth| view! { <th scope="col">{nth}</th> });
    let row = |(nth, &(source, ours)): (usize, &(&Source, &Outputs))| {
        let (name, mut about, collector) = match *source {
            Source::Oracle { name, collector } => (name.to_owned(), "oracle".to_owned(), collector),
            Source::Kernel { backend, name, device, collector } => {
                (format!("{} {name}", backend.meaning()), device.to_owned(), collector)
            }
        };
        if hosts.len() > 1 {
            about = format!("{collector} · {about}");
        }
        let pairs = shown.iter().enumerate().map(|(other, (_, theirs))| match other == nth {
            true => view! { <td></td> }.into_any(),
            false => pair(ours, theirs),
        });
        let stale = stale.contains(source).then(|| view! { " "<em>"stale"</em> });
        view! { <tr><th scope="row"><b>{nth + 1}</b>{name}{stale}<small>{about}</small></th>{pairs.collect_view()}</tr> }
    };
    let table = view! {
        <table class="agreement">
            <thead><tr><th scope="col">"Kernel"</th>{numbers.collect_view()}</tr></thead>
            <tbody>{shown.iter().enumerate().map(row).collect_view()}</tbody>
        </table>
    };
    let cut = (sources.len() > MOST).then(|| {
        format!(" These are the first {MOST} of {}; a filter narrows them.", sources.len())
    });
    let content = view! {
        {scrolling("Agreement between kernels", table)}
        <p class="aside">"Of the cases that two ran on the same inputs, how many gave the same bits. Two kernels can agree and both be wrong."{cut}</p>
    };
    (shown.len() > 1).then(|| panel("Who agrees with whom, bit for bit", content))
}

fn pair(ours: &Outputs, theirs: &Outputs) -> AnyView {
    let both = ours.iter().filter_map(|(case, ours)| Some((ours, theirs.get(case)?)));
    let shared = both.map(|(ours, theirs)| ours.is_some() && ours == theirs);
    let (same, all) =
        shared.fold((0, 0), |(same, all), agrees| (same + u64::from(agrees), all + 1));
    let (class, text) = match all {
        0 => ("apart", "no shared case".to_owned()),
        _ if same == all => ("agree", format!("≡ all {}", grouped(all))),
        _ => ("differ", format!("{} of {}", grouped(same), grouped(all))),
    };
    view! { <td class=class>{text}</td> }.into_any()
}
