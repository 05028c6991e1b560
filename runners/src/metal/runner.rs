//! Runs Metal programs on anything that can compile and dispatch MSL.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use congruence_numerics::Call;
use congruence_schema::{Compilation, Dtype};

use super::msl::Lowered;
use super::plan::Plan;
use crate::backend::{Ran, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{MathMode, MetalProgram, Program};

/// The part of the backend that needs a device. An error is a sentence for the cell's `reason`.
pub(crate) trait Gpu {
    type Pipeline;

    /// A user's own text gets the newest language version, and a lowered one that which naga wrote.
    fn compile(
        &mut self,
        msl: &str,
        lowered: bool,
        entry: &str,
        math: MathMode,
    ) -> Result<(Self::Pipeline, Compilation), String>;

    /// Copies the plan's buffers in, runs its grid, waits, and copies them back.
    fn dispatch(
        &mut self,
        pipeline: &Self::Pipeline,
        plan: &mut Plan,
        watch: &mut Stopwatch,
    ) -> Result<(), String>;
}

pub(crate) struct Metal<G: Gpu> {
    gpu: G,
    /// Those of `latest_op`, by source, entry point, math mode and dtype.
    shaders: HashMap<(String, String, MathMode, Dtype), Cached<G::Pipeline>>,
    latest_op: String,
}

struct Cached<P> {
    /// Unless the source is MSL already.
    lowered: Option<Lowered>,
    compiled: Option<(P, Compilation)>,
}

impl<G: Gpu> Metal<G> {
    pub(crate) fn new(gpu: G) -> Self {
        Self { gpu, shaders: HashMap::new(), latest_op: String::new() }
    }
}

impl<G: Gpu> Runner for Metal<G> {
    fn run(
        &mut self,
        program: &Program,
        call: &Call,
        memory: &mut Memory,
        watch: &mut Stopwatch,
    ) -> Result<Ran, String> {
        let (source, launch, math, own) = match program {
            Program::Metal(MetalProgram { source, launch, math }) => (source, launch, *math, None),
            Program::Msl(own) => (&own.source, &own.launch, own.math, Some(own)),
            _ => return Err("The Metal backend runs only Metal programs.".to_owned()),
        };
        // A run goes op by op, so an earlier op's pipelines would only take up memory.
        if self.latest_op != call.op().as_str() {
            self.latest_op = call.op().as_str().to_owned();
            self.shaders.clear();
        }
        let key = (source.clone(), launch.entry.clone(), math, call.dtype());
        let Cached { lowered, compiled } = match self.shaders.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let lowered = own.is_none().then(|| Lowered::new(source, Some(call.dtype())));
                let lowered = lowered.transpose().map_err(|message| {
                    format!("The shader does not compile. {}", message.trim())
                })?;
                new.insert(Cached { lowered, compiled: None })
            }
        };
        let (mut plan, text) = match (&*lowered, own) {
            (_, Some(own)) => (Plan::of_msl(own, call, memory)?, source),
            (Some(lowered), None) => (Plan::new(lowered, launch, call, memory)?, &lowered.text),
            (None, None) => return Err("The shader is MSL, and was sent as WGSL.".to_owned()),
        };
        let (pipeline, compilation) = match compiled {
            Some(known) => known,
            None => compiled.insert(self.gpu.compile(text, own.is_none(), plan.entry, math)?),
        };
        watch.compiled();
        // WebGPU takes an empty grid for nothing to do, and Metal for a mistake.
        if !plan.groups.contains(&0) {
            self.gpu.dispatch(pipeline, &mut plan, watch)?;
        }
        plan.confirm_loops()?;
        Ok(Ran { compilation: Some(compilation.clone()), ..Ran::default() })
    }
}
