//! Lowering WGSL to MSL.

use congruence_runners::{Kernel, MathMode, NAGA_VERSION, Program, lower_to_msl};
use congruence_schema::{Backend, Variant};

#[test]
fn every_built_in_shader_lowers_to_a_kernel_with_real_buffer_slots() {
    let sources = Kernel::built_in().into_iter().filter_map(|kernel| match kernel.program {
        Program::Wgsl { source, .. } => Some(source),
        _ => None,
    });
    let lowered: Vec<String> = sources.map(|source| lower_to_msl(&source).unwrap()).collect();
    assert_eq!(lowered.len(), 2 * congruence_numerics::Op::all().len());
    for msl in lowered {
        assert!(msl.starts_with(&format!("// lowered by naga {NAGA_VERSION}\n")));
        assert!(
            msl.contains("kernel void") && msl.contains("[[buffer(0)]]") && !msl.contains("fake")
        );
    }
}

#[test]
fn a_worker_is_told_safe_math_for_strict_and_fast_math_for_native() {
    for (variant, math) in [(Variant::Strict, MathMode::Safe), (Variant::Native, MathMode::Fast)] {
        let wanted = |it: &Kernel| it.backend == Backend::Metal && it.variant == Some(variant);
        let kernel = Kernel::built_in().into_iter().find(wanted).unwrap();
        let sent = serde_json::to_string(&kernel.program).unwrap();
        let Program::Metal(received) = serde_json::from_str(&sent).unwrap() else {
            panic!("{sent}")
        };
        assert_eq!(received.math, math);
    }
}

#[test]
fn the_recorded_naga_version_is_the_locked_one() {
    assert!(
        include_str!("../../Cargo.lock")
            .contains(&format!("name = \"naga\"\nversion = \"{NAGA_VERSION}\""))
    );
}
