//! `congruence mcp`: the same libraries, as tools for a coding agent. No tool writes anything.

mod params;

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::Context as _;
use congruence_collector::{Collector, Config};
use congruence_ledger::Ledger;
use congruence_numerics::Op;
use congruence_numerics::zoo::Specimen;
use congruence_numerics::{Checked, FilesChecked};
use congruence_schema::{Filter, RecordedCell, Summary};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde_json::{Value, json};

use self::params::{Compare, Query, RunSpecimen};
use super::{check, ops, zoo};
use crate::context::Context;

const DEFAULT_LIMIT: usize = 20;

pub async fn run(context: &Context) -> anyhow::Result<()> {
    let tools = Tools {
        ledger: context.ledger.clone(),
        collector: context.collector()?,
        config: context.config.clone(),
    };
    let service = tools
        .serve(rmcp::transport::stdio())
        .await
        .context("no MCP client began a session on standard input")?;
    service.waiting().await?;
    Ok(())
}

struct Tools {
    ledger: PathBuf,
    collector: Collector,
    config: Config,
}

#[tool_router]
impl Tools {
    /// Compare a kernel's saved output with a reference. Gives the verdict, which side is wrong, the
    /// causes with their evidence and remedies, the first and worst elements, and the tightest
    /// tolerances that would pass. A divergence is a result, not an error: read `agrees`.
    #[tool(annotations(read_only_hint = true))]
    async fn check(&self, Parameters(files): Parameters<Compare>) -> CallToolResult {
        answer(compare(files, &self.config).await.map(|result| {
            let run = self
                .collector
                .run_of(result.tensors().iter().map(|checked| checked.cell.clone()).collect());
            // Whole cells for every tensor of a model would flood an agent's context.
            let shown = match &result {
                FilesChecked::One(_) => run.cells,
                FilesChecked::Many(dump) => {
                    let first = dump.first_divergent().map(|first| &*first.cell.kernel);
                    run.cells
                        .into_iter()
                        .filter(|recorded| Some(recorded.cell.finding.kernel()) == first)
                        .collect()
                }
            };
            let mut data = check::as_json(&result, &shown);
            data["agrees"] = result.agrees().into();
            (Some(result.to_string()), data)
        }))
    }

    /// Say only why an output differs from its reference, and what to change. Of files with many
    /// tensors it takes the first where the error jumps. Give the op and its inputs, so that a cause
    /// can be proven by reproducing the output's bits.
    #[tool(annotations(read_only_hint = true))]
    async fn diagnose(&self, Parameters(files): Parameters<Compare>) -> CallToolResult {
        answer(compare(files, &self.config).await.map(|result| {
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
        let ops = self.config.ops().into_iter().filter(|op| op.formula().is_some());
        answer(Ok((None, json!({ "ops": Vec::from_iter(ops.map(ops::as_json)) }))))
    }

    /// Run a small kernel with one known fault through the diagnosis, to see what that cause looks
    /// like. With no name, list the specimens.
    #[tool(annotations(read_only_hint = true))]
    async fn run_specimen(
        &self,
        Parameters(RunSpecimen { name, seed }): Parameters<RunSpecimen>,
    ) -> CallToolResult {
        let Some(name) = name else {
            let listed = |one: Specimen| json!({ "name": one.name, "planted": one.cause, "story": one.story });
            return answer(Ok((
                None,
                json!({ "specimens": Specimen::all().into_iter().map(listed).collect::<Vec<_>>() }),
            )));
        };
        answer(
            off_the_runtime(move || {
                let specimen = Specimen::named(&name)?;
                let checked = specimen.run(seed).check();
                Ok((
                    Some(format!("{}\n\n{checked}", specimen.story)),
                    zoo::as_json(&specimen, &checked),
                ))
            })
            .await,
        )
    }

    /// List the ledger's current cells, worst first, each in a sentence with its first cause; or get
    /// one whole cell by its id.
    #[tool(annotations(read_only_hint = true))]
    async fn query_ledger(&self, Parameters(query): Parameters<Query>) -> CallToolResult {
        let found = async {
            let ledger = Ledger::open(&self.ledger).await?;
            let found = look_up(&ledger, query).await;
            ledger.close().await;
            found
        };
        answer(found.await.map(|data| (None, data)))
    }
}

#[tool_handler(
    name = "congruence",
    instructions = "Congruence compares a compute kernel's output with a reference and with truth, and names the cause of a difference. Save the inputs and both outputs as files, call check with the op and its inputs, apply the first cause's remedy, and check again. Relative paths start from the server's working folder."
)]
impl ServerHandler for Tools {}

async fn compare(files: Compare, config: &Config) -> anyhow::Result<FilesChecked> {
    let check = files.into_check(config)?;
    off_the_runtime(move || Ok(check.run()?)).await
}

async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

async fn look_up(ledger: &Ledger, query: Query) -> anyhow::Result<Value> {
    if let Some(id) = query.id {
        return Ok(json!(
            ledger.cell(id.parse()?).await?.with_context(|| format!("there is no cell {id}"))?
        ));
    }
    let cells = ledger.snapshot().await?.cells;
    let filters =
        query.filters.iter().map(|(field, value)| Filter::parse(field, value, &cells, Op::names()));
    let filters = filters.collect::<Result<Vec<_>, _>>()?;
    let mut matching: Vec<&RecordedCell> =
        cells.iter().filter(|cell| Filter::all_admit(&filters, cell)).collect();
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
    Ok(
        json!({ "total": matching.len(), "summary": summary, "cells": page.map(brief).collect::<Vec<_>>() }),
    )
}

/// The data, with a text for clients that show only that: the report if there is one, else the data.
/// A refusal is the tool's own error, so that the agent reads its message.
fn answer(result: anyhow::Result<(Option<String>, Value)>) -> CallToolResult {
    match result {
        Ok((text, data)) => {
            let mut result = CallToolResult::success(vec![ContentBlock::text(
                text.unwrap_or_else(|| data.to_string()),
            )]);
            result.structured_content = Some(data);
            result
        }
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}
