use congruence_schema::Hash;
use congruence_schema::MigrationStatus::{self, ByteIdentical, Diverged, Equivalent};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{File, Side, Unit, compare};

const CUDA: &str = r#"#include <math.h>
#define TILE 16
#define TWICE(x) ((x) + (x))
// __global__ void in_a_comment() {
__constant__ float table[2] = {1.0f, 2.0f};
struct Pair { float a, b; };
__device__ float inner(float x) { return x * table[1]; }
__device__ float outer(Pair p) { return inner(p.a); }
extern "C" __global__ void calls(float* x) { /* } */ x[0] = outer(Pair{x[0], 0}); }
template <int N = 4> __global__ void __launch_bounds__(TILE) tiled(float* x) { x[N] = TWICE(x[0]); }
namespace ops { __global__ void prints(int i) { printf("} \" {  %c", '}'); i = i - -i; } }
"#;

const MSL: &str = "#include <metal_stdlib>
using namespace metal;
constant float GAIN = 2.0;
kernel void scaled(device float* x [[buffer(0)]]) { x[0] *= GAIN; }
[[kernel]] void plain(device float* x [[buffer(0)]]) { x[0] = 1; }
";

const WGSL: &str = "@group(0) @binding(0) var<storage, read_write> x: array<f32>;
const GAIN = 2.0;
/* nested /* } */ fn hidden() { */
fn scale(value: f32) -> f32 { return value * GAIN; }
@compute @workgroup_size(64) fn scaled() { x[0] = scale(x[0]); }
@compute @workgroup_size(32) fn plain() { x[0] = 1.0; }
";

const PTX: &str = ".version 8.0
.target sm_80
.address_size 64
.const .align 4 .b8 gain[4] = {0, 0, 0, 64};
.visible .entry scaled(.param .u64 p) {
    .loc 1 7 3
    ld.const.f32 %f1, [gain];
    { mul.rn.f32 %f2, %f1, %f1; }
    ret;
}
.visible .entry plain() .maxntid 64, 1, 1 { ret; }
.file 1 \"a.cu\"
";

fn units(old: &[u8], new: &[u8]) -> Result<Vec<Unit>, String> {
    let side = |bytes: &[u8]| Side::of(&[File { bytes: bytes.to_vec(), ..File::default() }], None);
    compare(&side(old)?, &side(new)?)
}

/// Replaces a piece of the source, and checks which kernels are no longer the same.
#[track_caller]
fn assert_change(source: &str, [old, new]: [&str; 2], status: MigrationStatus, kernels: &[&str]) {
    assert!(source.contains(old));
    let units = units(source.as_bytes(), source.replace(old, new).as_bytes()).unwrap();
    assert_eq!(units.iter().map(|unit| unit.status).find(|&it| it != ByteIdentical), Some(status));
    let changed = units.iter().filter(|it| it.declared.is_some() && it.status != ByteIdentical);
    let changed: Vec<_> = changed.map(|unit| (unit.name.as_str(), unit.status)).collect();
    assert_eq!(changed, Vec::from_iter(kernels.iter().map(|&name| (name, status))));
}

#[test]
fn each_language_is_recognised_and_split() {
    for (source, kernels) in [
        (CUDA, &["calls", "tiled", "ops::prints"][..]),
        (MSL, &["scaled", "plain"]),
        (WGSL, &["scaled", "plain"]),
        (PTX, &["scaled", "plain"]),
        ("static int helper(void) { return 1; }\nint f(void);\nint f(void) { return 2; }", &["f"]),
        ("__global__ void k(int) {}\n__global__ void k(float) {}", &["k(int)", "k(float)"]),
    ] {
        let units = units(source.as_bytes(), source.as_bytes()).unwrap();
        assert!(units.iter().all(|unit| unit.status == ByteIdentical));
        let found = units.iter().filter(|unit| unit.declared.is_some()).map(|unit| &unit.name);
        assert_eq!(Vec::from_iter(found), kernels);
    }
}

#[test]
fn a_hash_runs_from_the_first_qualifier_to_the_closing_brace() {
    let text = "__global__ void calls(float* x) { /* } */ x[0] = outer(Pair{x[0], 0}); }";
    let units = units(CUDA.as_bytes(), CUDA.as_bytes()).unwrap();
    assert_eq!(units[0].forms[0].as_ref().unwrap().raw, Hash::of(text));
}

#[test]
fn a_kernel_changes_with_what_it_depends_on_and_with_nothing_else() {
    assert_change(CUDA, ["2.0f", "3.0f"], Diverged, &["calls"]);
    assert_change(CUDA, ["float a, b", "float b, a"], Diverged, &["calls"]);
    assert_change(CUDA, ["TILE 16", "TILE 32"], Diverged, &["tiled"]);
    assert_change(CUDA, ["N = 4", "N = 5"], Diverged, &["tiled"]);
    assert_change(CUDA, ["extern \"C\" ", ""], Diverged, &["calls"]);
    assert_change(CUDA, ["math.h", "tgmath.h"], Diverged, &["calls", "tiled", "ops::prints"]);
    assert_change(MSL, ["2.0", "3.0"], Diverged, &["scaled"]);
    assert_change(WGSL, ["2.0", "3.0"], Diverged, &["scaled"]);
    assert_change(WGSL, ["(32)", "(16)"], Diverged, &["plain"]);
    assert_change(WGSL, ["binding(0)", "binding(1)"], Diverged, &["scaled", "plain"]);
    assert_change(PTX, ["0, 64}", "0, 65}"], Diverged, &["scaled"]);
    assert_change(PTX, ["sm_80", "sm_90"], Diverged, &["scaled", "plain"]);
}

#[test]
fn only_spacing_that_means_nothing_is_equivalent() {
    assert_change(CUDA, ["x * table", "x*table"], Equivalent, &["calls"]);
    assert_change(CUDA, ["/* } */", "// {\n"], Equivalent, &["calls"]);
    assert_change(CUDA, ["in_a_comment", "other"], Equivalent, &[]);
    assert_change(PTX, [".loc 1 7 3", ".loc 1 9 3"], Equivalent, &["scaled"]);
    assert_change(CUDA, ["{  %c", "{ %c"], Diverged, &["ops::prints"]);
    assert_change(CUDA, ["i - -i", "i --i"], Diverged, &["ops::prints"]);
    assert_change(CUDA, ["TWICE(x) ", "TWICE (x) "], Diverged, &["tiled"]);
    assert_change("void f() { g(__LINE__); }", ["void", "\nvoid"], Diverged, &["f"]);
    assert_change("#define S(x) #x\nvoid f() { g(S(a+b)); }", ["a+b", "a + b"], Diverged, &["f"]);
    let commented = "void f() { // note\n g();\n}";
    assert_change(commented, ["note", "note \\"], Diverged, &["f"]);
}

#[test]
fn brackets_under_conditions_that_exclude_each_other_count_once() {
    for [one, other] in [
        ["ifdef WIDE", "ifndef WIDE"],
        ["if !defined(WIDE)", "ifdef WIDE"],
        ["if WIDTH > 4", "if WIDTH <= 4"],
    ] {
        let source = format!(
            "void arms(int n) {{\n#{one}\nif (n > 1) {{\n#endif\n#{other}\nif (n > 2) {{\n#endif\n\
             g(3); }} }}\nvoid next() {{ g(4); }}"
        );
        for change in [["> 1", "> 9"], ["> 2", "> 9"], ["(3)", "(9)"]] {
            assert_change(&source, change, Diverged, &["arms"]);
        }
        assert_change(&source, ["(4)", "(9)"], Diverged, &["next"]);
        let cut = source.replace("g(3); }", "g(3);");
        assert!(units(cut.as_bytes(), cut.as_bytes()).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_edit_panics_or_is_called_the_same_bytes(
        source in prop::sample::select(&[CUDA, MSL, WGSL, PTX][..]),
        at: prop::sample::Index,
        cut in 0_usize..4,
        added in r##"[a1 \n\r\\"'/*#(){}\[\]<>;,=@.é]{0,3}"##,
    ) {
        let (at, mut edited) = (at.index(source.len() - 3), source.to_owned());
        edited.replace_range(at..at + cut, &added);
        if let Ok(units) = units(source.as_bytes(), edited.as_bytes()) {
            prop_assert_eq!(units.iter().all(|it| it.status == ByteIdentical), edited == source);
        }
    }
}
