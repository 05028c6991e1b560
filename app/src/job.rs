//! The flags that say what a run does, and when.

use anyhow::anyhow;
use congruence_collector::{Job, Schedule, Selection};
use congruence_schema::{Axis, Backend, Dtype, Profile, Suite, Variant};

use crate::context::Context;

/// The largest whole number that every JSON reader keeps exactly.
const MAX_SEED: u64 = (1 << 53) - 1;

/// The filters that a collection and a sweep share.
#[derive(Debug, clap::Args)]
pub struct KernelArgs {
    /// Only this op, such as gelu_erf
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Only this backend: cpu, cuda, metal or webgpu
    #[arg(long, value_delimiter = ',')]
    backend: Vec<Backend>,
    /// Only this device: all, a place such as cuda:1, or a part of its model or driver [default: each hardware device once, else one software adapter]
    #[arg(long, value_delimiter = ',')]
    device: Vec<String>,
    /// Only this kernel, such as a kernel or a migration of the config, exp_cpu, k_exp_strict, or torch:cuda
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<String>,
    /// Only this variant: strict or native
    #[arg(long, value_delimiter = ',')]
    variant: Vec<Variant>,
    /// Only cases of this element type: f32, f16 or bf16
    #[arg(long, value_delimiter = ',')]
    dtype: Vec<Dtype>,
    /// What kernels should reproduce: reference, torch, torch:cuda, torch:mps, or a kernel's name [default: each kernel's own, else reference]
    #[arg(long, value_name = "NAME")]
    oracle: Option<String>,
}

impl KernelArgs {
    /// The job that `of` makes of their selection.
    pub fn job(self, context: &Context, of: impl FnOnce(Selection) -> Job) -> anyhow::Result<Job> {
        let selection = Selection {
            ops: self.op.iter().map(|name| context.config.op(name)).collect::<Result<_, _>>()?,
            backends: self.backend,
            kernels: self.kernel,
            variants: self.variant,
            dtypes: self.dtype,
            ..Selection::default()
        };
        let mut job = of(selection);
        (job.oracle, job.devices) = (self.oracle, self.device);
        Ok(job)
    }
}

#[derive(Debug, clap::Args)]
pub struct JobArgs {
    #[command(flatten)]
    kernels: KernelArgs,
    /// Only cases of this suite: normal, ragged, sparse, wide, special, cancelling or strided
    #[arg(long, value_delimiter = ',')]
    suite: Vec<Suite>,
    /// Only this axis: runtime or migration
    #[arg(long)]
    axis: Option<Axis>,
    /// The set of cases: quick, or nightly for every suite and dtype
    #[arg(long, default_value = "quick")]
    profile: Profile,
    /// Also time each kernel against its oracle, or strict against native. It changes no verdict
    #[arg(long)]
    timing: bool,
}

impl JobArgs {
    pub fn job(self, seed: Seed, context: &Context) -> anyhow::Result<Job> {
        let (axis, suites, fresh) = (self.axis, self.suite, seed == Seed::Fresh);
        let seed = if let Seed::Fixed(seed) = seed { seed } else { 0 };
        let of = |kernels| Job::new(Selection { axis, suites, seed, ..kernels }, self.profile);
        let mut job = self.kernels.job(context, of)?;
        (job.fresh, job.timing) = (fresh, self.timing);
        Ok(job)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seed {
    Fixed(u64),
    Fresh,
}

impl Seed {
    pub fn parse(typed: &str) -> anyhow::Result<Self> {
        if typed == "fresh" { Ok(Self::Fresh) } else { Self::fixed(typed) }
    }

    pub fn fixed(typed: &str) -> anyhow::Result<Self> {
        let seed = typed.parse().ok().filter(|&seed| seed <= MAX_SEED);
        seed.map(Self::Fixed).ok_or_else(|| anyhow!("a seed is a whole number in 0..={MAX_SEED}"))
    }
}

#[derive(Debug, clap::Args)]
pub struct ScheduleArgs {
    /// When to collect, as a cron line in quotes: "0 2 * * *" is every night at 02:00
    #[arg(long, value_name = "CRON")]
    schedule: Option<String>,
    /// The schedule's time zone, such as Europe/Berlin [default: this host's]
    #[arg(long, value_name = "ZONE", requires = "schedule")]
    timezone: Option<String>,
}

impl ScheduleArgs {
    pub fn schedule(&self) -> anyhow::Result<Option<Schedule>> {
        let read = |line| Schedule::new(line, self.timezone.as_deref());
        self.schedule.as_deref().map(read).transpose().map_err(|why| anyhow!(why))
    }
}
