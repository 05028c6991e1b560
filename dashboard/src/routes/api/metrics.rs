//! `/metrics`, for Prometheus.

use std::collections::BTreeMap;

use axum::extract;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use congruence_schema::{Outcome, WaiverState};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::State;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub(crate) async fn metrics(
    state: extract::State<State>,
) -> Result<impl IntoResponse, JsonFailure> {
    let current = state.current().await?;
    let collectors = state.ledger.collectors(&current.snapshot).await?;
    let (mut registry, summary) = (Registry::with_prefix("congruence"), &current.matrix.summary);

    let missing = current.incomplete_groups.iter().map(|it| it.missing.len() as i64).sum();
    let single = [
        ("ledger_entries", "Entries in the ledger", Some(current.snapshot.size as i64)),
        (
            "floats_compared",
            "Floats that the current cells compared",
            summary.floats_compared.try_into().ok(),
        ),
        ("missing_shards", "Shards that the latest groups lack", Some(missing)),
        (
            "newest_cell_timestamp_seconds",
            "When the newest current cell was measured",
            summary.newest.map(|at| at.as_second()),
        ),
        (
            "oldest_cell_timestamp_seconds",
            "When the oldest current cell was measured",
            summary.oldest.map(|at| at.as_second()),
        ),
    ];
    for (name, help, value) in single {
        value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
    }

    let mut family = |name: &str, help: &str, values: &mut dyn Iterator<Item = (Labels, i64)>| {
        let gauges = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            gauges.get_or_create(&labels).set(value);
        }
        registry.register(name, help, gauges);
    };
    let mut places = BTreeMap::<_, Vec<Outcome>>::new();
    for recorded in &current.snapshot.cells {
        let finding = &recorded.cell.finding;
        let backend = finding.runtime().map_or("", |it| it.backend.as_str());
        let place = (&*recorded.cell.collector, finding.axis().as_str(), backend);
        places.entry(place).or_default().push(recorded.outcome);
    }
    // Zeros too, so that an alert on a count can clear.
    let mut cells = places.iter().flat_map(|(&(collector, axis, backend), found)| {
        Outcome::ALL.iter().map(move |outcome| {
            let labels = [
                ("collector", collector),
                ("axis", axis),
                ("backend", backend),
                ("outcome", outcome.as_str()),
            ];
            let count = found.iter().filter(|&it| it == outcome).count();
            (labels.map(|(name, value)| (name, value.to_owned())).into(), count as i64)
        })
    });
    family("cells", "Current cells", &mut cells);
    let waivers = current.waivers();
    let mut states = WaiverState::ALL.iter().map(|&state| {
        (
            vec![("state", state.to_string())],
            waivers.iter().filter(|it| it.state == state).count() as i64,
        )
    });
    family("waivers", "Waivers that have not been lifted", &mut states);
    let named = || collectors.iter().map(|it| (vec![("collector", it.name.clone())], it));
    let mut silent = named().map(|(labels, it)| (labels, it.silent.into()));
    family("collector_silent", "1 if it has not been heard from in time", &mut silent);
    let mut seen = named().map(|(labels, it)| (labels, it.last_seen.as_second()));
    family("collector_last_seen_timestamp_seconds", "Its latest entry or heartbeat", &mut seen);

    let mut text = String::new();
    encode(&mut text, &registry)
        .map_err(|it| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
