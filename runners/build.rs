//! Tells the crate which naga it is built with. The manifest pins one version exactly, so this holds
//! even when `cargo install` ignores the lock file.

fn main() {
    println!("cargo::rerun-if-changed=Cargo.toml");
    let manifest = std::fs::read_to_string("Cargo.toml").expect("the manifest is readable");
    let line = manifest.lines().find(|line| line.starts_with("naga = "));
    let version = line.and_then(|line| line.split_once("\"=")?.1.split_once('"'));
    let (version, _) = version.expect("naga is pinned with `version = \"=X.Y.Z\"`");
    println!("cargo::rustc-env=NAGA_VERSION={version}");
}
