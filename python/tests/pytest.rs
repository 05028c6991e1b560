//! Runs the package's own tests, on the extension that Cargo has just built.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::Path;
use std::process::Command;

#[test]
fn the_python_package_passes_its_tests() {
    let python = std::env::var("CONGRUENCE_PYTHON").unwrap_or("python3".to_owned());
    let probe = Command::new(&python).args(["-c", "import numpy, pytest"]).output();
    if !probe.is_ok_and(|output| output.status.success()) {
        let missing = "a Python with NumPy and pytest is missing";
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI=true, and {missing}");
        // Written past the test harness, which would swallow it.
        let notice = format!("skipping a test: {missing}\n");
        return std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }

    let (source, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let package = scratch.path().join("congruence");
    std::fs::create_dir(&package).unwrap();
    for file in source.join("congruence").read_dir().unwrap().map(|it| it.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "py") {
            std::fs::copy(&file, package.join(file.file_name().unwrap())).unwrap();
        }
    }
    let beside_this_test = std::env::current_exe().unwrap();
    let extension = beside_this_test.with_file_name(format!("{DLL_PREFIX}_core{DLL_SUFFIX}"));
    std::fs::copy(extension, package.join("_core.abi3.so")).unwrap();

    let mut pytest = Command::new(python);
    pytest
        .args(["-B", "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"])
        .arg(source.join("tests"));
    pytest.env("PYTHONPATH", scratch.path()).env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    pytest.env("CONGRUENCE_BIN", beside_this_test.with_file_name("../congruence"));
    assert!(pytest.current_dir(scratch.path()).status().unwrap().success());
}
