//! The tools. Their comments are the descriptions that an agent reads.

use std::cmp::Reverse;

use anyhow::{Context as _, anyhow};
use congruence_collector::Progress;
use congruence_ledger::Ledger;
use congruence_numerics::zoo::Specimen;
use congruence_numerics::{Checked, FilesChecked, Op};
use congruence_schema::{Filter, RecordedCell, Summary};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, tool, tool_router};
use serde_json::{Value, json};

use super::params::{Compare, Query, RunKernel, RunSpecimen};
use super::{Server, kernel, off_the_runtime};
use crate::context::{Context, closing};
use crate::verbs::{check, ops, zoo};

const DEFAULT_LIMIT: usize = 20;

#[tool_router(vis = "pub(super)")]
impl Server {
    /// Run a kernel of the config on its cases, and judge it against its oracle and truth. The config
    /// and the kernel's file are read afresh, so edit and call again; a compiled library must be rebuilt
    /// first. Gives `agrees`, counts, and the worst cells with their causes and remedies or the
    /// compiler's message. A kernel that fails or was not checked is a result, not an error: read
    /// `agrees`, which speaks only for the cases that the filters left. Nothing is recorded.
    // It is not marked read-only, since a kernel is the user's code and can do anything.
    #[tool]
    async fn run_kernel(
        &self,
        Parameters(asked): Parameters<RunKernel>,
        request: RequestContext<RoleServer>,
    ) -> CallToolResult {
        let (shared, (sender, mut progress)) =
            (self.shared.clone(), tokio::sync::watch::channel((0, 0)));
        let show = move |it: Progress| _ = sender.send((it.done.len(), it.planned));
        // Dropping the set stops the run, and a panic in it still gets an answer.
        let mut running = tokio::task::JoinSet::new();
        running.spawn(async move { kernel::run(Context::new(&shared)?, asked, show).await });
        loop {
            tokio::select! {
                Some(done) = running.join_next() => {
                    return answer(done.unwrap_or_else(|it| Err(it.into())).map(|data| (None, data)));
                }
                () = request.ct.cancelled() => return answer(Err(anyhow!("the run was cancelled"))),
                Ok(()) = progress.changed() => {
                    let Some(token) = request.meta.get_progress_token() else { continue };
                    let (done, planned) = *progress.borrow_and_update();
                    let told = ProgressNotificationParam::new(token, done as f64);
                    let _ = request.peer.notify_progress(told.with_total(planned as f64)).await;
                }
            }
        }
    }

    /// Compare a kernel's saved output with a reference. Gives the verdict, which side is wrong, the
    /// causes with their evidence and remedies, the first and worst elements, and the tightest
    /// tolerances that would pass. A divergence is a result, not an error: read `agrees`.
    #[tool(annotations(read_only_hint = true))]
    async fn check(&self, Parameters(files): Parameters<Compare>) -> CallToolResult {
        answer(self.compare(files).await.and_then(|(context, result)| {
            let cells = result.tensors().iter().map(|checked| checked.cell.clone()).collect();
            let mut shown = context.collector()?.run_of(cells).cells;
            // Whole cells for every tensor of a model would flood an agent's context.
            if let FilesChecked::Many(dump) = &result {
                let first = dump.first_divergent().map(|first| &*first.cell.kernel);
                shown.retain(|recorded| Some(recorded.cell.finding.kernel()) == first);
            }
            let mut data = check::as_json(&result, &shown);
            data["agrees"] = result.agrees().into();
            Ok((Some(result.to_string()), data))
        }))
    }

    /// Say only why an output differs from its reference, and what to change. Of files with many
    /// tensors it takes the first where the error jumps. Give the op and its inputs, so that a cause
    /// can be proven by reproducing the output's bits.
    #[tool(annotations(read_only_hint = true))]
    async fn diagnose(&self, Parameters(files): Parameters<Compare>) -> CallToolResult {
        answer(self.compare(files).await.map(|(_, result)| {
            let (headline, telling) = match &result {
                FilesChecked::One(checked) => (checked.headline(), Some(&**checked)),
                FilesChecked::Many(dump) => (dump.headline(), dump.first_divergent()),
            };
            let mut data = json!({
                "agrees": result.agrees(),
                "verdict": headline,
                "tensor": telling.map(|checked| &checked.cell.kernel),
                "against_truth": telling.and_then(Checked::blame),
                "causes": telling.map_or(&[][..], |checked| &checked.verdict().causes),
                "worst": telling.and_then(|checked| checked.verdict().worst.first()),
                "notes": telling.map_or(&[][..], |checked| &checked.verdict().notes),
            });
            if let FilesChecked::Many(dump) = &result {
                data["only_in_reference"] = json!(dump.only_in_reference);
                data["only_in_candidate"] = json!(dump.only_in_candidate);
                data["not_compared"] = json!(dump.not_compared);
            }
            (None, data)
        }))
    }

    /// List the ops that have a truth and a bound, with each one's definition, inputs and attributes.
    #[tool(annotations(read_only_hint = true))]
    async fn list_ops(&self) -> CallToolResult {
        answer(self.config().map(|config| {
            let ops = config.ops().into_iter().filter(|op| op.formula().is_some());
            (None, json!({ "ops": Vec::from_iter(ops.map(ops::as_json)) }))
        }))
    }

    /// Run a small kernel with one known fault through the diagnosis, to see what that cause looks
    /// like. With no name, list the specimens.
    #[tool(annotations(read_only_hint = true))]
    async fn run_specimen(&self, Parameters(asked): Parameters<RunSpecimen>) -> CallToolResult {
        let Some(name) = asked.name else {
            let brief =
                |it: &Specimen| json!({ "name": it.name, "planted": it.cause, "story": it.story });
            let all = Vec::from_iter(Specimen::all().iter().map(brief));
            return answer(Ok((None, json!({ "specimens": all }))));
        };
        let ran = off_the_runtime(move || {
            let specimen = Specimen::named(&name)?;
            let checked = specimen.run(asked.seed).check();
            let text = format!("{}\n\n{checked}", specimen.story);
            Ok((Some(text), zoo::as_json(&specimen, &checked)))
        });
        answer(ran.await)
    }

    /// List the ledger's current cells, worst first, each in a sentence with its first cause; or get
    /// one whole cell by its id.
    #[tool(annotations(read_only_hint = true))]
    async fn query_ledger(&self, Parameters(query): Parameters<Query>) -> CallToolResult {
        let ask = async |ledger: &Ledger| look_up(ledger, query).await;
        let found = async { closing(Ledger::open(&self.shared.ledger).await?, ask).await };
        answer(found.await.map(|data| (None, data)))
    }

    async fn compare(&self, files: Compare) -> anyhow::Result<(Context, FilesChecked)> {
        let context = Context::new(&self.shared)?;
        let check = files.into_check(&context.config)?;
        Ok((context, off_the_runtime(move || Ok(check.run()?)).await?))
    }
}

async fn look_up(ledger: &Ledger, query: Query) -> anyhow::Result<Value> {
    if let Some(id) = query.id {
        let cell = ledger.cell(ledger.id_of(&id).await?).await?;
        return Ok(json!(cell.with_context(|| format!("there is no cell {id}"))?));
    }
    let cells = ledger.snapshot().await?.cells;
    let filters =
        query.filters.iter().map(|(field, value)| Filter::parse(field, value, &cells, Op::names()));
    let filters = filters.collect::<Result<Vec<_>, _>>()?;
    let mut matching: Vec<&RecordedCell> =
        cells.iter().filter(|cell| Filter::all_admit(&filters, *cell)).collect();
    matching.sort_by_key(|recorded| Reverse(recorded.outcome));
    let brief = |recorded: &&RecordedCell| {
        let finding = &recorded.cell.finding;
        json!({
            "id": recorded.id,
            "outcome": recorded.outcome,
            "status": finding.status(),
            "kernel": finding.kernel(),
            "subject": finding.subject(),
            "finding": finding.sentence(),
            "cause": finding.runtime().and_then(|cell| cell.verdict.causes.first()),
            "measured_at": recorded.cell.measured_at,
        })
    };
    let page = matching.iter().skip(query.offset).take(query.limit.unwrap_or(DEFAULT_LIMIT));
    let summary = Summary::of(matching.iter().copied());
    let cells = Vec::from_iter(page.map(brief));
    Ok(json!({ "total": matching.len(), "summary": summary, "cells": cells }))
}

/// The data, with a text for clients that show only that: the report if there is one, else the data.
/// A refusal is the tool's own error, so that the agent reads its message.
fn answer(result: anyhow::Result<(Option<String>, Value)>) -> CallToolResult {
    match result {
        Ok((text, data)) => {
            let text = text.unwrap_or_else(|| data.to_string());
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = Some(data);
            result
        }
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}
