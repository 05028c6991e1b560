//! `congruence sweep`.

use std::process::ExitCode;

use congruence_collector::Job;
use congruence_schema::Value;

use crate::args::{self, Shared};
use crate::job::KernelArgs;
use crate::run::RunArgs;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("shard", |it| it.help("Sweep only every Nth bit pattern, from the Ith on. Each shard covers the whole range")),
    mut_arg("fail_on", |it| it.default_value("fail")),
    mut_arg("dtype", |it| it.help("Only this element type: f32, f16 or bf16 [default: each that a kernel takes]")),
    after_help = "\
A filter may be repeated, or take several values between commas. All of f32 takes up to a few
minutes for each op on two CPU cores, and f16 and bf16 a moment.

Examples:
  congruence sweep --kernel exp_cpu
  congruence sweep --kernel my_gelu --oracle torch
  congruence sweep --op tanh --backend webgpu --shard 0/1000"
)]
pub struct Args {
    #[command(flatten)]
    kernels: KernelArgs,
    /// An attribute, such as slope=0.2 [default: those of each kernel's first case]
    #[arg(long, value_name = "K=V", value_parser = args::attribute)]
    attr: Vec<(String, Value)>,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(shared: &Shared, args: Args) -> anyhow::Result<ExitCode> {
    crate::run::run(shared, "sweep", args.run, |context| {
        let attributes = args::attributes(args.attr)?;
        Ok((None, args.kernels.job(context, |selection| Job::sweep(selection, attributes))?))
    })
}
