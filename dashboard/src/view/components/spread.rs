//! The fleet's question: is a failure on one host, one device model, one driver, or everywhere?

use congruence_ledger::{Pattern, Spread};
use congruence_schema::Backend;
use leptos::prelude::*;

use super::table::{counted, some_of};
use crate::model::selection::link;

/// How many are shown.
pub(crate) const SPREADS: usize = 4;

/// The most urgent spreads, of so many. Nothing, unless several hosts ran something that fails.
pub(crate) fn spreads((shown, all): &(Vec<Spread>, usize)) -> Option<AnyView> {
    let more = (*all > shown.len()).then(|| {
        view! { <li class="more"><a href="/?open=1#cells">{format!("{} more", all - shown.len())}</a></li> }
    });
    (!shown.is_empty()).then(|| {
        view! { <ul class="spreads" data-key="spreads" aria-label="Where it fails">{shown.iter().map(spread).collect_view()}{more}</ul> }
            .into_any()
    })
}

fn spread(Spread { names, backend, hosts, of_hosts, pattern }: &Spread) -> AnyView {
    let named_hosts = || some_of(hosts.iter().map(String::as_str).collect());
    let (answer, which) = match pattern {
        Pattern::Everywhere => ("Everywhere", String::new()),
        Pattern::Host => ("One host", named_hosts()),
        Pattern::Only { device: Some(device), driver: Some(driver) } => {
            ("One model and driver", format!("{device}, {driver}"))
        }
        Pattern::Only { device: Some(device), .. } => ("One model", device.clone()),
        Pattern::Only { driver, .. } => ("One driver", driver.clone().unwrap_or_default()),
        Pattern::Scattered => ("Several hosts", named_hosts()),
    };
    let what = format!(
        "{} of {}: {} {}",
        hosts.len(),
        counted(*of_hosts, "host"),
        some_of(names.iter().map(String::as_str).collect()),
        backend.map_or("as emitted text".to_owned(), |it| format!("on {}", it.meaning())),
    );
    let place = backend.map_or(("axis", "migration"), |it| ("backend", Backend::as_str(it)));
    let name = Some(&names[..]).filter(|it| it.len() == 1).map(|it| ("q", it[0].as_str()));
    let href = link("/", [place, ("open", "1")].into_iter().chain(name)) + "#cells";
    view! {
        <li title=format!("{which}\n{what}")>
            <a href=href><b>{answer}</b>" "<span>{which.clone()}</span></a>
            <small>{what.clone()}</small>
        </li>
    }
    .into_any()
}
