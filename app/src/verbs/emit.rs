//! `congruence emit`.

use anyhow::{Context as _, anyhow, bail, ensure};
use congruence_runners::{Kernel, Program, lower_to_msl_in, with_storage};
use congruence_schema::{Backend, Dtype, Variant};

use crate::context::Context;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "With --json it also gives the entry point, the arguments and the grid, as a [[kernel]] takes them."
)]
pub struct Args {
    /// A built-in op, or an [[op]] of the config
    op: String,
    /// cuda, webgpu or metal
    #[arg(long)]
    backend: Backend,
    /// strict has the reference's bits, and native the platform's arithmetic
    #[arg(long, default_value = "strict")]
    variant: Variant,
    /// What its float tensors are stored in: f32, f16 or bf16
    #[arg(long, default_value = "f32")]
    dtype: Dtype,
}

pub fn run(context: &Context, Args { op, backend, variant, dtype }: Args) -> anyhow::Result<()> {
    let is_stored = matches!(dtype, Dtype::Float32 | Dtype::Float16 | Dtype::Bfloat16);
    ensure!(is_stored, "a kernel stores float32, float16 or bfloat16, not {dtype}");
    let kernel = Kernel::of(context.config.op(&op)?, backend, variant);
    let kernel =
        kernel.with_context(|| format!("{op} has no formula\nhelp: give it one in an [[op]]"))?;
    let (source, launch, block, flags) = match kernel.program {
        Program::Wgsl { source, launch } => (with_storage(&source, dtype), launch, None, None),
        Program::Cuda(it) => {
            (with_storage(&it.source, dtype), it.launch, Some(it.block), Some(it.options))
        }
        Program::Metal(it) => {
            (lower_to_msl_in(&it.source, dtype).map_err(|why| anyhow!(why))?, it.launch, None, None)
        }
        _ => {
            bail!("the CPU backend has no text to emit\nhelp: give --backend cuda, webgpu or metal")
        }
    };
    let mut json = serde_json::json!({ "op": op, "kernel": kernel.name, "backend": backend, "variant": variant, "dtype": dtype, "source": source });
    // naga renames the entry point and packs the scalars, so the launch is not that of its text.
    if backend != Backend::Metal {
        json["launch"] = serde_json::json!({ "entry": launch.entry, "args": launch.args, "grid": launch.grid, "block": block, "flags": flags });
    }
    Ok(output::result(context.json, &json, || source)?)
}
