//! `/metrics`, for Prometheus.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use congruence_schema::{Group, Outcome, WaiverState, grouped_by};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::State;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub(crate) async fn metrics(state: State) -> Result<impl IntoResponse, JsonFailure> {
    let live = state.live().await?;
    let standing = state.ledger.standing(Some(&live)).await?;
    let (mut registry, summary) = (Registry::with_prefix("congruence"), live.overview.summary());

    let missing = live.incomplete_groups.iter().map(|it| it.missing.len() as i64).sum();
    let mut gauge = |name: &str, help: &str, value: Option<i64>| {
        value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
    };
    let floats = summary.floats_compared.try_into().ok();
    let [newest, oldest] = [summary.newest, summary.oldest].map(|at| at.map(|at| at.as_second()));
    gauge("ledger_entries", "Entries in the ledger", Some(live.size as i64));
    gauge("floats_compared", "Floats that the current cells compared", floats);
    gauge("missing_shards", "Shards that the latest groups lack", Some(missing));
    gauge("newest_cell_timestamp_seconds", "When the newest current cell was measured", newest);
    gauge("oldest_cell_timestamp_seconds", "When the oldest current cell was measured", oldest);

    let mut family = |name: &str, help: &str| {
        let gauges = Family::<Labels, Gauge>::default();
        registry.register(name, help, gauges.clone());
        gauges
    };
    let cells = family("cells", "Current cells");
    let waivers = family("waivers", "Waivers that have not been lifted");
    let silent = family("collector_silent", "1 if it has not been heard from in time");
    let seen = family("collector_last_seen_timestamp_seconds", "Its latest entry or heartbeat");

    let places = grouped_by(&Vec::from_iter(&live.overview.by_host), |it| {
        let backend = it.kind.backend.map_or("", |it| it.as_str());
        Some((&*it.place.collector, it.axis().as_str(), backend))
    });
    // Zeros too, so that an alert on a count can clear.
    for ((collector, axis, backend), found) in places {
        let place = [("collector", collector), ("axis", axis), ("backend", backend)];
        for &outcome in Outcome::ALL {
            let having = found.iter().copied().filter(|it| it.state.outcome == outcome);
            let count: u64 = having.map(Group::cells).sum();
            set(&cells, &[&place[..], &[("outcome", outcome.as_str())]].concat(), count as i64);
        }
    }
    for &state in WaiverState::ALL {
        let count = standing.waivers.iter().filter(|it| it.state == state).count();
        set(&waivers, &[("state", state.as_str())], count as i64);
    }
    for it in &standing.collectors {
        set(&silent, &[("collector", &it.name)], it.silent.into());
        set(&seen, &[("collector", &it.name)], it.last_seen.as_second());
    }

    let mut text = String::new();
    encode(&mut text, &registry)
        .map_err(|it| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, it))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

fn set(gauges: &Family<Labels, Gauge>, labels: &[(&'static str, &str)], value: i64) {
    let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    gauges.get_or_create(&labels).set(value);
}
