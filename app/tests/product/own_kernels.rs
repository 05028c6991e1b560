//! What a `[[kernel]]` can say: its source, its cases, its files and its oracle.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::bad_input::assert_refused;
use crate::harness::{Scratch, agrees, have_webgpu, list, of, samples, says};

fn distinct(cells: &[Value], field: &str) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(cells.iter().map(|cell| cell[field].to_string())))
}

#[test]
fn init_writes_a_kernel_that_works_and_replaces_nothing() {
    let scratch = Scratch::new();
    assert!(scratch.run("init").status.success());
    assert_refused(&scratch, "init", "congruence.toml");
    if !have_webgpu() {
        return;
    }
    assert_eq!(scratch.verdict("collect --fail-on open").0, 0);

    let shader = std::fs::read_to_string(scratch.path("my_relu.wgsl")).unwrap();
    scratch.write("my_relu.wgsl", format!("\u{feff}{}", shader.replace('\n', "\r\n")));
    assert_eq!(scratch.verdict("collect --fail-on open").0, 0);
    scratch.write("my_relu.wgsl", shader.replace("id.x < n", "id.x < size"));
    for cell in scratch.cells("") {
        assert!(cell["status"] == "ERROR" && says(&cell["reason"], "size"), "{cell}");
    }
}

#[test]
fn every_commented_table_of_the_starter_is_valid() {
    let scratch = Scratch::new();
    scratch.run("init");
    let starter = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    let is_toml = |line: &&str| line.starts_with('[') || line.contains(" = ");
    let lines = starter.lines().map(|line| line.trim_start_matches("# ")).filter(is_toml);
    scratch.write("congruence.toml", lines.collect::<Vec<_>>().join("\n"));
    let cells = scratch.cells(" --kernel my_softmax");
    assert!(!of(&cells, "my_softmax").into_iter().any(agrees));
}

const LEAKY: &str = "
void leaky(const float *x, float *out, long n, double slope) {
    for (long i = 0; i < n; i++) out[i] = x[i] > 0 ? x[i] : x[i] * (float)slope;
}
void half_abs(const unsigned short *x, unsigned short *out, int n) {
    while (n--) out[n] = x[n] & 0x7fff;
}";

const LEAKY_TABLE: &str = "[[kernel]]\nname = 'leaky'\nop = 'leaky_relu'\nlibrary = 'kernels.so'\n\
                           args = ['x', 'out', 'i64:n', 'f64:slope']\n";

#[test]
fn a_kernel_runs_on_the_shapes_attributes_suites_and_dtypes_that_it_lists() {
    let scratch = Scratch::new();
    scratch.library(LEAKY);
    scratch.config(&format!(
        "{LEAKY_TABLE}shapes = [1500, '3x700']\nattributes = {{ slope = [0.5, 0.3] }}\n\
         suites = ['normal', 'wide']\ntolerance = 'exact'\nowner = 'the <CPU> team'\n\
         [[kernel]]\nname = 'half_abs'\nop = 'abs'\nlibrary = 'kernels.so'\n\
         args = ['x', 'out', 'i32:n']\ndtypes = ['f16', 'bf16']\n"
    ));
    let cells = scratch.cells(" --kernel leaky");
    assert_eq!(cells.len(), 8);
    assert_eq!(distinct(&cells, "shape"), [r#""1500""#, r#""3x700""#]);
    assert_eq!(distinct(&cells, "attributes"), [r#"{"slope":0.3}"#, r#"{"slope":0.5}"#]);
    assert_eq!(distinct(&cells, "status"), [r#""BIT_IDENTICAL""#]);
    assert_eq!(list(&cells[0]["guards"]).len(), 4);
    let page = scratch.serve().page(&format!("/cell/{}", cells[0]["id"].as_str().unwrap()));
    assert!(page.contains("the &lt;CPU&gt; team"));

    let cells = scratch.cells(" --kernel half_abs");
    assert_eq!(distinct(&cells, "dtype"), [r#""bfloat16""#, r#""float16""#]);
    assert_eq!(distinct(&cells, "status"), [r#""BIT_IDENTICAL""#]);
}

#[test]
fn a_kernel_runs_on_its_own_files_from_any_folder() {
    let scratch = Scratch::new();
    scratch.library(LEAKY);
    scratch.save("x.npy", &samples(&[30, 50], 1));
    scratch.config(&format!("{LEAKY_TABLE}files = ['x.npy']\n"));
    let elsewhere = Scratch::new();
    let args = format!(" --config {}", scratch.path("congruence.toml").display());
    let cells = elsewhere.cells(&args);
    assert!(cells.len() == 1 && cells[0]["shape"] == "30x50" && agrees(&cells[0]), "{cells:?}");

    scratch.write("x.npy", b"\x93NUMPY");
    let cell = &elsewhere.cells(&args)[0];
    assert!(cell["status"] == "ERROR" && says(&cell["reason"], "x.npy"), "{cell}");
    assert_eq!(elsewhere.verdict(&format!("collect{args} --fail-on fail")).0, 1);
}

#[test]
fn a_cell_says_that_its_input_lost_its_strides_or_that_a_part_of_its_file_was_not_used() {
    let scratch = Scratch::new();
    scratch.library(LEAKY);
    scratch.save("x.npy", &samples(&[3, 5], 1));
    let mut fortran = std::fs::read(scratch.path("x.npy")).unwrap();
    let at = fortran.windows(5).position(|word| word == b"False").unwrap();
    fortran[at..at + 5].copy_from_slice(b"True ");
    scratch.write("f.npy", fortran);
    scratch.write("x.json", r#"{"x": [1.5, -2.5], "slope": 0.5}"#);
    scratch.config(&format!("{LEAKY_TABLE}files = ['x.npy', 'f.npy', 'x.json']\n"));
    let cells = scratch.cells("");
    let notes =
        |file: &str| &cells.iter().find(|it| it["attributes"]["files"] == file).unwrap()["notes"];
    assert!(says(notes("f.npy"), "strides [1, 3]") && !says(notes("x.npy"), "strides"));
    assert!(says(notes("x.json"), "not used") && says(notes("x.json"), "slope"));
}

#[test]
fn an_op_outside_the_catalogue_is_held_against_another_kernel_and_has_no_truth() {
    let scratch = Scratch::new();
    scratch.library(
        "#define KERNEL(name) void name(const float *a, float *out, int m, int k)
         KERNEL(naive) { for (int i = 0; i < m * k; i++) out[i % k * m + i / k] = a[i]; }
         KERNEL(tiled) { for (int i = 0; i < m * k; i++) out[i] = a[i % m * k + i / m]; }
         KERNEL(square_only) { for (int i = 0; i < m * k; i++) out[i] = a[i % k * m + i / k]; }",
    );
    let table = |name: &str, more: &str| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'transpose'\nlibrary = 'kernels.so'\n\
             args = ['a', 'out', 'i32:m', 'i32:k']\n{more}\n"
        )
    };
    scratch.config(
        &(table("naive", "inputs = ['a[m, k]']\noutput = '[k, m]'")
            + &table("tiled", "oracle = 'naive'")
            + &table("square_only", "oracle = 'naive'")),
    );
    let cells = scratch.cells(" --op transpose");
    for cell in of(&cells, "tiled") {
        assert!(cell["status"] == "BIT_IDENTICAL" && cell["oracle"] == "naive", "{cell}");
        assert!(cell["op"] == "transpose" && cell["mean_abs_err_ours"].is_null(), "{cell}");
    }
    let statuses: Vec<_> = of(&cells, "square_only").iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["BIT_IDENTICAL", "BIT_IDENTICAL", "FAIL", "FAIL"]);
    assert!(scratch.serve().page("/").contains("transpose"));
    assert_eq!(scratch.verdict("collect --kernel tiled,naive --fail-on open").0, 0);
}

#[test]
fn a_built_in_kernel_is_the_oracle_of_another() {
    let scratch = Scratch::new();
    let cells = scratch.cells(" --kernel relu_cpu_native --oracle relu_cpu --axis runtime");
    assert!(cells.iter().all(|cell| cell["oracle"] == "relu_cpu" && agrees(cell)));
    assert_refused(&scratch, "collect --kernel relu_cpu --oracle relu_cpu", "no selected kernel");
    assert_refused(&scratch, "collect --oracle troch", "the nearest is `torch`");
}

#[test]
fn a_kernel_for_an_absent_backend_is_skipped_and_fails_a_gate_that_names_it() {
    let scratch = Scratch::new();
    let absent = if cfg!(target_os = "macos") { "cuda" } else { "metal" };
    scratch.write("k.src", "kernel void k() {}");
    scratch.config(&format!(
        "[[kernel]]\nname = 'k'\nop = 'relu'\n{absent} = 'k.src'\nargs = ['x', 'out']\n\
         grid = 1\nblock = 1\n"
    ));
    let (code, run) = scratch.verdict("collect --kernel k --fail-on fail");
    assert_eq!((code, distinct(list(&run["cells"]), "status")), (1, vec![r#""SKIPPED""#.into()]));
}
