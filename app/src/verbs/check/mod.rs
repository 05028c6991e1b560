//! `congruence check`.

mod mapped;
mod names;
pub mod record;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, ensure};
use congruence_numerics::{FileCheck, FilesChecked, Tolerance, parse_shape};
use congruence_schema::{Backend, Dtype, Outcome, RecordedCell, Value};
use serde_json::json;

use self::record::Recording;
use crate::args;
use crate::context::Context;
use crate::output::{self, COULD_NOT, GATE_FAILED};

/// An alias, so that clap takes it for one value and not for a repeated flag.
type Shape = Vec<usize>;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
A file is npy, npz, safetensors, torch.save, an index of shards, text, CSV, JSON or raw bytes.
FILE:NAME takes one tensor of many; otherwise tensors are paired by name. Two folders are compared
file by file.

Examples:
  congruence check ref.npy out.npy
  congruence check ref.npy out.npy --op matmul --input a.npy --input b.npy
  congruence check cpu.safetensors gpu.safetensors --report report.html

Exit codes: 0 agreed, 1 diverged, 2 could not compare, or could not decide.")]
pub struct Args {
    /// What the candidate should be
    reference: PathBuf,
    /// The output under test
    candidate: PathBuf,
    /// The op that both computed, such as matmul or an [[op]] of the config
    #[arg(long)]
    op: Option<String>,
    /// An input, in the op's order. With them there is a truth, a bound and replay
    #[arg(long, value_name = "[NAME=]FILE[@SHAPE]", requires = "op")]
    input: Vec<PathBuf>,
    /// An attribute, such as eps=1e-6
    #[arg(long, value_name = "K=V", requires = "op", value_parser = args::attribute)]
    attr: Vec<(String, Value)>,
    /// The dtype of files that state none, or that were widened to be saved: f32, bf16, e4m3, ...
    #[arg(long)]
    dtype: Option<Dtype>,
    /// The shape of outputs that are raw or flat, such as 16x96
    #[arg(long, value_parser = parse_shape)]
    shape: Option<Shape>,
    /// exact, ulp:N, abs:A, rel:R, abs:A,rel:R, rms:R, scaled, bound or bound:once [default: bound with
    /// inputs, else scaled]
    #[arg(long)]
    tolerance: Option<Tolerance>,
    /// Of many tensors, only those whose names begin so; may be repeated
    #[arg(long, value_name = "PREFIX")]
    only: Vec<String>,
    /// A name of the reference's and the candidate's for it, as in 'layers.*.mlp=blk.*.ffn', or a JSON
    /// file of such pairs; may be repeated
    #[arg(long, value_name = "OLD=NEW|FILE")]
    rename: Vec<String>,
    /// The reference's names in the order of execution, one to a line or as a JSON list
    #[arg(long, value_name = "FILE")]
    order: Option<PathBuf>,
    /// A second run of the candidate, to show nondeterminism
    #[arg(long, value_name = "FILE")]
    rerun: Option<PathBuf>,
    /// Also write a self-contained page
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also append the result to the ledger
    #[arg(long)]
    record: bool,
    /// The kernel's name in the cell [default: the candidate's file name, or with --record its path]
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Where the candidate ran, for the cell
    #[arg(long, default_value = "cpu")]
    backend: Backend,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<ExitCode> {
    args.report.as_deref().map_or(Ok(()), may_hold_a_report)?;
    let mut check = FileCheck::new(args.reference, args.candidate);
    check.attributes = args::attributes(args.attr)?;
    check.op = args.op.map(|name| context.config.op(&name)).transpose()?;
    (check.inputs, check.tolerance) = (args.input, args.tolerance);
    (check.dtype, check.shape, check.only, check.rerun) =
        (args.dtype, args.shape, args.only, args.rerun);
    for rules in &args.rename {
        check.rename.extend(names::renamings(rules)?);
    }
    check.order = args.order.as_deref().map(names::order).transpose()?.unwrap_or_default();
    check.unhashed = !(args.record || context.json || args.report.is_some());
    let recording = args.record.then(|| Recording::of(context, &check, args.kernel.as_deref()));
    let recording = recording.transpose()?;
    let mut result = mapped::run(check)?;
    let measured = match &recording {
        Some(recording) => result.cells_to_record(recording.names(), args.backend),
        None => {
            result.attribute_to(args.kernel.as_deref(), args.backend);
            result.tensors().iter().map(|checked| checked.cell.clone()).collect()
        }
    };

    if let Some(path) = &args.report {
        let page = congruence_dashboard::report(&result);
        std::fs::write(path, page)
            .with_context(|| format!("{} cannot be written", path.display()))?;
    }
    // Naming a run reads this whole program, which a plain check has no need of.
    let mut cells = Vec::new();
    if args.record || context.json {
        let mut run = context.collector()?.run_of(measured);
        if let Some(recording) = &recording {
            recording.append(context, &mut run)?;
            output::note(format_args!("Recorded in {}.", context.ledger.display()));
        }
        cells = run.cells;
    }
    output::result(context.json, &as_json(&result, &cells), || result.to_string())?;
    Ok(match result.outcome() {
        Outcome::Failed => ExitCode::from(GATE_FAILED),
        _ if result.agrees() => ExitCode::SUCCESS,
        _ => ExitCode::from(COULD_NOT),
    })
}

/// One cell, or for files of many tensors all of them and where they part.
pub fn as_json(result: &FilesChecked, cells: &[RecordedCell]) -> serde_json::Value {
    match result {
        FilesChecked::One(_) => json!(cells.first()),
        FilesChecked::Many(dump) => json!({
            "cells": cells,
            "first_divergent": dump.first_divergent().map(|first| &first.cell.kernel),
            "in_order_of_name": dump.by_name,
            "only_in_reference": dump.only_in_reference,
            "only_in_candidate": dump.only_in_candidate,
            "not_compared": dump.not_compared,
        }),
    }
}

/// A slip of the arguments must not write a page over a tensor or a ledger.
fn may_hold_a_report(path: &Path) -> anyhow::Result<()> {
    let is_page =
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
    let holds_data = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    ensure!(
        is_page || !holds_data,
        "{} exists, and is not a page\nhelp: give --report a name that ends in .html",
        path.display()
    );
    Ok(())
}
