//! The CUDA and the MSL text, each compiled as host C++ over a small shim, give the reference's bits
//! with the real launch geometry.
//!
//! This tests the texts and their launches where there is no device. It says nothing of a vendor's
//! compiler, math library or hardware, so it is never evidence for a cell.

mod cuda;
mod host;
mod metal;

use std::collections::BTreeSet;

use congruence_numerics::{Call, Case, Expected, Library, Op, Tensor, Tolerance};
use congruence_schema::{Backend, Dtype, Outcome, Profile, Suite, Variant};
use rayon::prelude::*;

use self::host::have_compiler;
use crate::backend::{Run, Runner};
use crate::memory::Memory;
use crate::stopwatch::Stopwatch;
use crate::{Kernel, Program};

const DTYPES: [Dtype; 3] = [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16];

/// How many ops share a translation unit.
const BATCH: usize = 10;

/// The most [`Call::work`] that a case may take, unless it is the least of its suite.
const BUDGET: usize = 200_000;

#[test]
fn the_strict_cuda_texts_give_the_reference_bits() {
    strict_texts_give_the_reference_bits(Backend::Cuda);
}

#[test]
fn the_strict_msl_texts_give_the_reference_bits() {
    strict_texts_give_the_reference_bits(Backend::Metal);
}

#[test]
fn the_native_cuda_texts_stay_inside_the_bound() {
    native_texts_stay_inside_the_bound(Backend::Cuda, Library::Standard);
}

#[test]
fn the_native_msl_texts_stay_inside_the_bound() {
    native_texts_stay_inside_the_bound(Backend::Metal, Library::Wgsl);
}

#[test]
fn a_change_planted_in_a_cuda_text_is_caught() {
    let plants = [
        (Op::Add, "__fadd_rn(a.value, b.value)", "a.value + b.value * 1.0000001f", "differs"),
        (Op::Add, "id >= threads", "id + 1 >= threads", "differs in 1 of"),
        (Op::Add, "id >= threads", "id > threads", "wrote 1 element outside out"),
        (
            Op::Add,
            "if (id >= threads)",
            "const_cast<Element*>(in_a)[0] = 0; if (id >= threads)",
            "changed an input",
        ),
    ];
    plants_are_caught(Backend::Cuda, &plants);
}

#[test]
fn a_change_planted_in_a_shader_is_caught() {
    let plants = [
        (Op::Add, "+ ((bits >> dropped) & 1u)", "+ 1u", "differs"),
        (Op::Add, "id >= p.threads", "id + 1 >= p.threads", "differs in 1 of"),
        (Op::Add, "id >= p.threads", "id > p.threads", "wrote 1 element outside out"),
        (Op::ReduceSum, "taken < turns", "taken + 1u < turns", "cut the shader's loops short"),
    ];
    plants_are_caught(Backend::Metal, &plants);
}

fn strict_texts_give_the_reference_bits(backend: Backend) {
    check_every_op(backend, Variant::Strict, &DTYPES, spread, same_bits);
}

fn native_texts_stay_inside_the_bound(backend: Backend, library: Library) {
    let quick = |op| affordable(Case::quick(op, 0));
    check_every_op(backend, Variant::Native, &[Dtype::Float32], quick, |call, output| {
        let verdict = Expected::of_reference(call).judge(output, Tolerance::Bound(library));
        match verdict.outcome() {
            Outcome::Identical | Outcome::Close => Ok(()),
            _ => Err(format!("{verdict:?}")),
        }
    });
}

/// Each plant is an op, a piece of its strict text, what replaces it, and part of the complaint.
fn plants_are_caught(backend: Backend, plants: &[(Op, &str, &str, &str)]) {
    if !have_compiler() {
        return;
    }
    let kernels = kernels(backend, Variant::Strict);
    let planted = plants.iter().map(|&(op, before, after, _)| {
        let mut program = kernels.iter().find(|kernel| kernel.op == op).unwrap().program.clone();
        let source = match &mut program {
            Program::Cuda(program) => &mut program.source,
            Program::Metal(program) => &mut program.source,
            _ => unreachable!(),
        };
        assert!(source.contains(before), "{op} has no `{before}`");
        *source = source.replace(before, after);
        program
    });
    let planted: Vec<Program> = planted.collect();
    let mut runner = open(backend, &planted.iter().collect::<Vec<_>>(), &[Dtype::Float32]);
    for (&(op, _, after, complaint), program) in plants.iter().zip(&planted) {
        let mut calls = spread(op).into_iter();
        let (_, call) = calls.find(|(suite, _)| *suite == Suite::Ragged).unwrap();
        let result = run(&mut *runner, program, &call).and_then(|out| same_bits(&call, &out));
        assert!(result.as_ref().is_err_and(|said| said.contains(complaint)), "{after}: {result:?}");
    }
}

fn check_every_op(
    backend: Backend,
    variant: Variant,
    dtypes: &[Dtype],
    cases: impl Fn(Op) -> Vec<(Suite, Call)> + Sync,
    judge: impl Fn(&Call, &Tensor) -> Result<(), String> + Sync,
) {
    if !have_compiler() {
        return;
    }
    let kernels = kernels(backend, variant);
    assert_eq!(kernels.len(), Op::all().len());
    let check_batch = |batch: &[Kernel]| {
        let programs: Vec<_> = batch.iter().map(|kernel| &kernel.program).collect();
        let mut runner = open(backend, &programs, dtypes);
        let mut results = Vec::new();
        for Kernel { name, op, program, .. } in batch {
            for (suite, call) in cases(*op) {
                let judged = run(&mut *runner, program, &call)
                    .and_then(|output| judge(&call, &output).map(|()| output.len()));
                let (dtype, shape) = (call.dtype(), call.shape_text());
                results
                    .push(judged.map_err(|why| format!("{name} {dtype} {shape} {suite}: {why}")));
            }
        }
        results
    };
    let results: Vec<_> = kernels.par_chunks(BATCH).flat_map_iter(check_batch).collect();
    let failures: Vec<&str> =
        results.iter().filter_map(|it| it.as_ref().err()).map(|it| &**it).collect();
    assert!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
    let (texts, floats) = (kernels.len() * dtypes.len(), results.iter().flatten().sum::<usize>());
    println!("{backend} {variant}: {texts} texts, {} cases, {floats} floats", results.len());
}

fn kernels(backend: Backend, variant: Variant) -> Vec<Kernel> {
    let mut all = Kernel::built_in();
    all.retain(|kernel| kernel.backend == backend && kernel.variant == Some(variant));
    all
}

fn open(backend: Backend, programs: &[&Program], dtypes: &[Dtype]) -> Box<dyn Runner> {
    let each =
        programs.iter().flat_map(|&program| dtypes.iter().map(move |&dtype| (program, dtype)));
    let open = if backend == Backend::Cuda { cuda::open } else { metal::open };
    open(&each.collect::<Vec<_>>())
}

/// The output of a run that left its canaries and its inputs alone.
fn run(runner: &mut dyn Runner, program: &Program, call: &Call) -> Result<Tensor, String> {
    let mut output = call.poisoned_output();
    let mut memory = Memory::new(call, &call.poisoned_outputs());
    Run { program, call, memory: &mut memory, watch: &mut Stopwatch::start(false) }.on(runner)?;
    if let Some(breach) = memory.breaches().first() {
        return Err(breach.to_string());
    }
    if call.given_to_kernels().any(|(name, x)| !memory.holds_input(name, x)) {
        return Err("The kernel changed an input.".to_owned());
    }
    output.bytes_mut().copy_from_slice(memory.outputs()[call.output_place()].tensor());
    Ok(output)
}

fn same_bits(call: &Call, output: &Tensor) -> Result<(), String> {
    let reference = call.reference();
    let mut differing = (0..output.len()).filter(|&at| output.bits(at) != reference.bits(at));
    let Some(first) = differing.next() else { return Ok(()) };
    Err(format!(
        "It differs in {} of {} elements, first at {first}: {:#x} in place of {:#x}",
        1 + differing.count(),
        output.len(),
        output.bits(first),
        reference.bits(first)
    ))
}

/// The nightly cases that a scalar host can afford. Every dtype meets special values and ragged sizes.
fn spread(op: Op) -> Vec<(Suite, Call)> {
    let calls = affordable(Case::of_profile(Profile::Nightly, op, 0));
    let met: BTreeSet<_> = calls.iter().map(|(suite, call)| (*suite, call.dtype())).collect();
    for dtype in BTreeSet::from_iter(calls.iter().map(|(_, call)| call.dtype())) {
        for suite in [Suite::Special, Suite::Ragged] {
            assert!(met.contains(&(suite, dtype)), "{op} has no {suite} case in {dtype}");
        }
    }
    calls
}

fn affordable(cases: Vec<Case>) -> Vec<(Suite, Call)> {
    let mut calls: Vec<_> = cases.iter().map(|case| (case.suite(), case.call())).collect();
    calls.sort_by_cached_key(|(_, call)| call.formula_work());
    let mut met = BTreeSet::new();
    calls.retain(|(suite, call)| {
        met.insert((*suite, call.dtype())) || call.formula_work() <= BUDGET
    });
    calls
}
