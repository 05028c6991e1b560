//! `congruence probe`.

use std::process::ExitCode;

use anyhow::Context as _;
use congruence_collector::Probe;
use congruence_numerics::Op;
use congruence_numerics::parse_shape;

use crate::context::Context;
use crate::output::{self, GATE_FAILED};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A kernel of the config, a built-in one, numpy, torch, torch:cuda or torch:mps
    kernel: String,
    /// Which of its ops: reduce_sum, compensated_sum, matmul or vecmat [default: the first that it has]
    #[arg(long)]
    op: Option<Op>,
    /// ROWSxCOLS for a sum, MxKxN for matmul, KxN for vecmat [default: the first that it lists, else 1x1000, 8x500x8 or 500x8]
    #[arg(long)]
    shape: Option<String>,
    /// The seed of the inputs that confirm the tree
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(context: &Context, args: Args) -> anyhow::Result<ExitCode> {
    let shape = args.shape.as_deref().map(parse_shape).transpose();
    let shape = shape.context("--shape takes lengths such as 1x1000")?;
    let probe = Probe { kernel: args.kernel, op: args.op, shape, seed: args.seed };
    let probed = probe.run(&context.config, &context.worker()?)?;
    output::result(context.json, &probed, || probed.to_string())?;
    Ok(if probed.confirmed { ExitCode::SUCCESS } else { ExitCode::from(GATE_FAILED) })
}
