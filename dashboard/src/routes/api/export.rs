//! The export and the checkpoint, as the verbs of those names give them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::BufWriter;

use axum::extract::Query;
use axum::http::HeaderName;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use congruence_ledger::{ExportFilter, ExportFormat};
use congruence_numerics::Op;
use congruence_schema::{Id, Member, TypedTime, UnknownName};

use super::download::download;
use crate::model::chosen::Chosen;
use crate::model::selection::{Selection, choosers, is_chooser};
use crate::routes::failure::{Failure, JsonFailure};
use crate::routes::state::{Parameters, State};

pub(crate) async fn checkpoint(state: State) -> Result<String, JsonFailure> {
    let unsigned = || Failure::not_found("The ledger is of an older format, and not signed.");
    Ok(state.ledger.checkpoint().await?.ok_or_else(unsigned)?.0.note)
}

pub async fn export(state: State, Query(query): Parameters) -> Result<Response, JsonFailure> {
    let (format, filter) = choices(&query, &state).await?;
    let ledger = state.ledger.trusting_tables();
    let write =
        async move |file: &File| Ok(ledger.export(format, &filter, BufWriter::new(file)).await?);
    let (left_out, body) = download(&state, write).await?;
    let (media_type, name) = format.download();
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (HeaderName::from_static("congruence-left-out"), serde_json::json!(left_out).to_string()),
    ];
    Ok((headers, body).into_response())
}

async fn choices(
    query: &[(String, String)],
    state: &State,
) -> Result<(ExportFormat, ExportFilter), Failure> {
    let (mut keys, mut chosen) = (BTreeSet::new(), Vec::new());
    let (mut format, mut runs, mut ops, mut span) =
        (ExportFormat::Audit, vec![], vec![], [None; 2]);
    for (name, value) in query {
        let wrong = |why: &dyn Display| Failure::bad_request(format!("{name}: {why}"));
        let time = || value.parse::<TypedTime>().map_err(|why| wrong(&why));
        match name.as_str() {
            "format" => format = value.parse()?,
            "run" => runs.extend(value.split(',').map(str::to_owned)),
            "op" if value.contains(',') && state.live().await?.check_op(value).is_ok() => {
                ops.push(value.clone())
            }
            "op" => ops.extend(value.split(',').map(str::to_owned)),
            "from" => span[0] = Some(time()?),
            "to" => span[1] = Some(time()?),
            "key" => keys.extend([value.parse::<Id>().map_err(|why| wrong(&why))?]),
            _ if is_chooser(name) => chosen.push((name.clone(), value.clone())),
            _ => return Err(UnknownName::new("parameter", name, parameters()).into()),
        }
    }
    let mut filter = state.ledger.export_filter(&runs, &ops, Op::names(), span).await?;
    filter.keys = keys;
    if !chosen.is_empty() {
        let (asked, own) = (filter.clone(), state.clone());
        filter.keys = state.scan(async move { keys_of(&chosen, &asked, &own).await }).await?;
    }
    Ok((format, filter))
}

pub(super) fn parameters() -> impl Iterator<Item = &'static str> {
    ["format", "run", "key", "from", "to"].into_iter().chain(choosers())
}

/// The keys of the cells that a page shows for these parameters: among the filter's runs, or else
/// among the current cells. An empty list would admit every key, so it is refused.
async fn keys_of(
    chosen: &[(String, String)],
    filter: &ExportFilter,
    state: &State,
) -> Result<BTreeSet<Id>, Failure> {
    let (live, mut of_runs) = (state.live().await?, Vec::new());
    for &id in &filter.runs {
        if let Some(run) = state.ledger.run(id).await? {
            of_runs.extend(state.ledger.cells_of(&run).await?);
        }
    }
    let mut keys = BTreeSet::new();
    let mut add = |it: Member| {
        let has_op = |op: &String| it.group.kind.op.as_ref() == Some(op);
        let is_wanted = (filter.ops.is_empty() || filter.ops.iter().any(has_op))
            && (filter.keys.is_empty() || filter.keys.contains(&it.case.key));
        keys.extend(is_wanted.then_some(it.case.key));
    };
    if filter.runs.is_empty() {
        let selection = &Selection::parse(chosen, live.overview.both())?;
        Chosen { selection, live: &live }.each(add).await?;
    } else {
        let selection = Selection::parse(chosen, &of_runs)?;
        let members =
            state.ledger.states(&live, &Vec::from_iter(&of_runs)).await?.members(&of_runs);
        members.into_iter().filter(|it| selection.admits(it)).for_each(&mut add);
    }
    match keys.len() {
        0 => Err(Failure::bad_request("no cell matches, so there is nothing to export")),
        1..=ExportFilter::MAX_KEYS => Ok(keys),
        many => Err(Failure::bad_request(format!(
            "{many} cells match, and an export may list {}\nhelp: narrow it, or filter by run, op or date alone",
            ExportFilter::MAX_KEYS
        ))),
    }
}
