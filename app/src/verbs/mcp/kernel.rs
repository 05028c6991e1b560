//! The tool `run_kernel`: `collect --kernel NAME --fail-on fail`, into a ledger that is thrown away.

use anyhow::{Context as _, ensure};
use congruence_collector::{Collected, Job, Progress, Review, Selection};
use congruence_ledger::Ledger;
use congruence_runners::Cleanup;
use congruence_schema::{Axis, Outcome, Profile, UnknownName};
use serde_json::{Value, json};

use super::params::RunKernel;
use crate::context::Context;
use crate::digest::{self, Problem, clipped};
use crate::gate::{FailOn, Ruling};
use crate::job::Seed;

/// The most problems, and the most objections, in an answer.
const LISTED: usize = 4;

/// The most characters that are kept of a compiler's message, and of any other sentence.
const MESSAGE: usize = 3_000;
const SENTENCE: usize = 500;

pub async fn run(
    context: Context,
    asked: RunKernel,
    progress: impl FnMut(Progress),
) -> anyhow::Result<Value> {
    let file = context.config.file.as_ref().context(
        "the server's working folder has no congruence.toml\nhelp: `congruence init` writes one",
    )?;
    let names = context.config.kernel_names();
    ensure!(!names.is_empty(), "{} has no [[kernel]]", file.display());
    let Some(kernel) = asked.kernel else { return Ok(json!({ "kernels": names })) };
    // A plan would also take the name of a built-in kernel, or of PyTorch.
    ensure!(names.contains(&kernel.as_str()), UnknownName::new("kernel", &kernel, names));
    Seed::fixed(&asked.seed.to_string())?;
    let selection = Selection {
        axis: Some(Axis::Runtime),
        kernels: vec![kernel.clone()],
        ops: Vec::from_iter(asked.op.map(|name| context.config.op(&name)).transpose()?),
        dtypes: Vec::from_iter(asked.dtype),
        suites: Vec::from_iter(asked.suite),
        seed: asked.seed,
        ..Selection::default()
    };
    let job = Job::new(selection, asked.profile.unwrap_or(Profile::Quick));
    let collector = context.collector()?;
    let plan = tokio::task::block_in_place(|| job.plan(&context.config, &collector.worker))?;
    let owed = plan.owed(&job.selection);

    let folder = tempfile::tempdir().context("no temporary folder can be made")?;
    let _cleanup = Cleanup::of_path(folder.path())?;
    let ledger = Ledger::open_or_create(&folder.path().join("scratch.db")).await?;
    let collected = collector.collect(plan, &ledger, progress).await?;
    let review = Review::of(&collected, Vec::new(), &ledger).await?;
    ledger.close().await;
    Ok(answer(&kernel, &collected, &FailOn::Fail.rule(&review, &collected.cells, owed.as_ref())))
}

fn answer(kernel: &str, Collected { run, cells }: &Collected, ruling: &Ruling) -> Value {
    let with = |outcome| cells.iter().filter(|it| it.outcome == outcome).count();
    let counts = Outcome::ALL.iter().map(|&it| (it.to_string(), json!(with(it))));
    let verdict = match ruling.passes() {
        true => "agrees",
        false if ruling.unchecked.is_empty() || with(Outcome::Failed) > 0 => "FAILS",
        false => "was NOT CHECKED",
    };
    // Roundings are beside the point while there is a fault.
    let problems = match ruling.offenders.is_empty() {
        true => digest::problems(cells.iter().filter(|it| it.outcome != Outcome::Identical)),
        false => digest::problems(ruling.offenders.iter().copied()),
    };
    let unchecked = ruling.unchecked.iter().take(LISTED).map(|it| clipped(it, SENTENCE));
    let runtime = || cells.iter().filter_map(|it| it.cell.finding.runtime());
    json!({
        "agrees": ruling.passes(),
        "verdict": format!("{kernel} {verdict}: {}", digest::counts(cells)),
        "counts": serde_json::Map::from_iter(counts),
        "worst": Vec::from_iter(problems.iter().take(LISTED).map(problem)),
        "more_problems": problems.len().saturating_sub(LISTED),
        "not_checked": Vec::from_iter(unchecked),
        "profile": run.opening.profile,
        "seed": run.opening.seed,
        "source_sha256": runtime().find_map(|it| it.verdict.source_sha256.as_ref()),
    })
}

fn problem(&Problem { worst, cells }: &Problem) -> Value {
    let finding = &worst.cell.finding;
    let mut data = json!({
        "outcome": worst.outcome,
        "cells": cells,
        "case": finding.subject(),
        "message": clipped(&finding.sentence(), MESSAGE),
    });
    let has_figures = !matches!(worst.outcome, Outcome::Error | Outcome::Skipped);
    if let Some(cell) = finding.runtime().filter(|_| has_figures) {
        let it = &cell.verdict;
        data["device"] = json!(cell.device);
        data["causes"] = json!(Vec::from_iter(it.causes.iter().take(2)));
        data["worst_element"] = json!(it.worst.first());
        let notes = it.reason.iter().chain(&it.notes).take(LISTED);
        data["notes"] = notes.map(|it| clipped(it, SENTENCE)).collect();
    }
    data
}
