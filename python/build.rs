//! Leaves Python's symbols to the interpreter, and records the compiler for recorded runs.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    pyo3_build_config::add_extension_module_link_args();
    let rustc = rustc_version::version_meta().map(|meta| meta.short_version_string);
    println!("cargo::rustc-env=CONGRUENCE_RUSTC={}", rustc.as_deref().unwrap_or("unknown"));
}
