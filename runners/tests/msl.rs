//! Lowering WGSL to MSL.

use congruence_runners::{Kernel, NAGA_VERSION, Program, lower_to_msl};

#[test]
fn every_built_in_shader_lowers_to_a_kernel_with_real_buffer_slots() {
    let sources = Kernel::built_in().into_iter().filter_map(|kernel| match kernel.program {
        Program::Wgsl { source, .. } => Some(source),
        Program::Rust => None,
    });
    let lowered: Vec<String> = sources.map(|source| lower_to_msl(&source).unwrap()).collect();
    assert_eq!(lowered.len(), 28);
    for msl in lowered {
        assert!(msl.starts_with(&format!("// lowered by naga {NAGA_VERSION}\n")));
        assert!(
            msl.contains("kernel void") && msl.contains("[[buffer(0)]]") && !msl.contains("fake")
        );
    }
}

#[test]
fn the_recorded_naga_version_is_the_locked_one() {
    assert!(
        include_str!("../../Cargo.lock")
            .contains(&format!("name = \"naga\"\nversion = \"{NAGA_VERSION}\""))
    );
}
