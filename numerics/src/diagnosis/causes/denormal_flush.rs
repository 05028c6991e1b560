//! Subnormal inputs or results became zero.

use congruence_schema::CauseName::DenormalFlush;

use crate::diagnosis::counted;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::replay::{Account, Choice};
use crate::diagnosis::scene::Scene;
use crate::{Format, Tensor};

const REMEDY: &str = "Turn off flush-to-zero (nvcc --ftz=false, no -ffast-math, MXCSR's FTZ and DAZ bits), or accept an absolute tolerance of the least normal value.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnosis) struct Flush {
    inputs: bool,
    results: bool,
    keeps_sign: bool,
}

impl Flush {
    #[inline]
    pub(in crate::diagnosis) fn input(self, format: Format, x: f64) -> f64 {
        if self.inputs { flushed(format, x, self.keeps_sign) } else { x }
    }

    #[inline]
    pub(in crate::diagnosis) fn result(self, format: Format, x: f64) -> f64 {
        if self.results { flushed(format, x, self.keeps_sign) } else { x }
    }

    pub(in crate::diagnosis) fn account(self) -> Account {
        let what = match (self.inputs, self.results) {
            (true, true) => "inputs and results",
            (true, false) => "inputs",
            _ => "results",
        };
        Account {
            cause: DenormalFlush,
            does: format!("flushes subnormal {what} to zero"),
            remedy: REMEDY,
        }
    }
}

fn flushed(format: Format, x: f64, keeps_sign: bool) -> f64 {
    if format.is_subnormal(x) { 0.0_f64.copysign(if keeps_sign { x } else { 1.0 }) } else { x }
}

pub(super) fn choices() -> Vec<Choice> {
    let signs =
        |(inputs, results)| [true, false].map(|keeps_sign| Flush { inputs, results, keeps_sign });
    [(false, true), (true, true), (true, false)]
        .into_iter()
        .flat_map(signs)
        .map(Choice::Flush)
        .collect()
}

/// The baseline with its subnormals flushed is the suspect.
pub(super) fn inspect_whole(scene: &Scene) -> Option<Finding> {
    let format = scene.format?;
    let test = |keeps_sign| {
        scene.gives_exactly(|at| flushed(format, scene.baseline.value(at), keeps_sign))
    };
    let found = [true, false].into_iter().filter_map(test).find(|found| found.proves)?;
    Some(scene.matched(DenormalFlush, "with every subnormal made zero", found, REMEDY))
}

/// Zeros for subnormals, in an output that holds no subnormal.
pub(super) fn inspect(scene: &mut Scene) -> Option<Finding> {
    let format = scene.format?;
    let holds_one = || scene.suspect.values().any(|x| format.is_subnormal(x));
    // In a narrow type a region of zeros covers some subnormals by chance.
    let zeros = scene.wrong().filter(|&at| scene.suspect.value(at) == 0.0);
    if 2 * zeros.clone().filter(|&at| scene.is_flushed(at)).count() <= zeros.count() || holds_one()
    {
        return None;
    }
    inspect_zeros(scene)
}

/// Zeros for subnormals, whatever else the output holds.
pub(super) fn inspect_zeros(scene: &mut Scene) -> Option<Finding> {
    let (count, at, size) = scene.excuse(Scene::is_flushed)?;
    let evidence = format!(
        "The {} holds zero in {} where {} has a subnormal, first at {}.",
        scene.side,
        counted(count, "element"),
        scene.against,
        scene.place(at),
    );
    Some(Finding::likely(DenormalFlush, scene.side, size, evidence, REMEDY))
}

/// A function of one input that is wrong wherever that is subnormal, whatever it gives there.
pub(super) fn inspect_arguments(scene: &mut Scene, x: &Tensor) -> Option<Finding> {
    let tiny = |at: usize| Format::F32.is_subnormal(x.value(at));
    let all = (0..x.len()).filter(|&at| tiny(at)).count();
    // Only if the other inputs, which are right, are many.
    (scene.wrong().all(tiny) && 2 * all <= x.len()).then_some(())?;
    let (count, at, size) = scene.excuse(|_, at| tiny(at))?;
    let evidence = format!(
        "The {} is wrong in {}, first at {}, and in every one x is subnormal. It takes them for zero, or reads their exponent as a normal number's.",
        scene.side,
        counted(count, "element"),
        scene.place(at),
    );
    let remedy = "Scale a subnormal argument up first, or turn off flush-to-zero where the platform lets you.";
    Some(Finding::likely(DenormalFlush, scene.side, size, evidence, remedy))
}
