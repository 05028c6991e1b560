//! Ops as models call them, on what PyTorch, gguf, safetensors and onnx write.

use std::process::Command;

use serde_json::Value;

use crate::bad_input::assert_refused;
use crate::harness::{Scratch, agrees, have_python_with, json_of, list, of, samples, says};

fn written() -> Option<(Scratch, Value)> {
    if !["torch", "gguf", "onnx", "safetensors"].into_iter().all(have_python_with) {
        return None;
    }
    let scratch = Scratch::new();
    scratch.write("write.py", include_str!("model_calls.py"));
    let mut python =
        Command::new(std::env::var_os("CONGRUENCE_PYTHON").unwrap_or("python3".into()));
    let listed = json_of(python.arg("write.py").current_dir(scratch.path("")));
    Some((scratch, listed))
}

#[test]
fn everyday_calls_are_judged_explained_and_identified() {
    let Some((scratch, listed)) = written() else { return };
    for call in list(&listed["calls"]) {
        let [op, name, flags, words] =
            ["op", "name", "flags", "words"].map(|it| call[it].as_str().unwrap());
        let check = |side| {
            scratch.verdict(&format!("check {name}.right.pt {name}.{side}.pt --op {op}{flags}"))
        };
        let (code, cell) = check("right");
        assert!(code == 0 && !says(&cell["flags"].to_string().into(), "outside"), "{name}: {cell}");
        let (code, cell) = check("wrong");
        assert!(code == 1 && says(&cell["causes"][0]["evidence"], words), "{name}: {cell}");

        let Some(attributes) = call["found"].as_object() else { continue };
        let files = list(&call["files"])
            .iter()
            .rev()
            .map(|it| format!(" --input {}", it.as_str().unwrap()));
        let found = scratch.json(&format!("identify {name}.right.pt{}", String::from_iter(files)));
        let best = &found["matches"][0];
        let is_same = |(name, value): (&String, &Value)| {
            let stated = &best["attributes"][name];
            stated == value || (stated.is_number() && stated.as_f64() == value.as_f64())
        };
        assert!(best["op"] == op && attributes.iter().all(is_same), "{name}: {found}");
    }
    for pair in list(&listed["pairs"]) {
        let [values, file] = [0, 1].map(|at| pair[at].as_str().unwrap());
        let (code, cell) = scratch.verdict(&format!("check {values} {file} --tolerance ulp:0"));
        assert_eq!(code, 0, "{file}: {cell}");
    }
}

#[test]
fn an_output_that_no_op_gives_is_not_identified() {
    let scratch = Scratch::new();
    scratch.save("x.npy", &samples(&[20, 30], 0));
    scratch.save("out.npy", &samples(&[20, 30], 1));
    let (code, found) = scratch.verdict("identify out.npy --input x.npy");
    assert!(code == 1 && list(&found["matches"]).is_empty(), "{found}");
}

#[test]
fn the_flags_of_a_match_can_be_pasted_whatever_a_file_is_called() {
    let scratch = Scratch::new();
    let x = samples(&[20, 30], 0);
    scratch.save("my x;1.npy", &x);
    let negated = x.values().map(|it| -it as f32).collect();
    scratch.save("out.npy", &congruence_numerics::Tensor::from_f32(x.shape(), negated).unwrap());
    let found = scratch.command("identify out.npy --input").arg("my x;1.npy").output().unwrap();
    let said = crate::harness::text(&found.stdout);
    assert!(said.contains("--op neg --input x='my x;1.npy' "), "{said}");
}

#[test]
fn a_call_that_does_not_fit_is_told_what_does() {
    let scratch = Scratch::new();
    scratch.save("q.npy", &samples(&[6, 4, 8], 0));
    scratch.save("k.npy", &samples(&[4, 4, 8], 1));
    let refused =
        |flags, words| assert_refused(&scratch, &format!("check q.npy q.npy {flags}"), words);
    refused("--op attention --input q.npy --input k.npy --input k.npy", "heads that divide its 6");
    refused("--op softmax --input q.npy --attr axis=3", "from -3 to 2");
}

#[test]
fn a_kernel_that_takes_a_stride_and_ignores_it_fails_only_the_strided_suite() {
    let scratch = Scratch::new();
    let kernel = |name: &str, across: &str| {
        format!(
            "void {name}(float *x, float *out, int rows, int cols, int down, int across) {{
                for (int r = 0; r < rows; r++) {{
                    double sum = 0;
                    for (int c = 0; c < cols; c++) sum += x[r * down + c * {across}];
                    out[r] = sum;
                }}
            }}\n"
        )
    };
    scratch.library(&(kernel("right", "across") + &kernel("wrong", "1")));
    let table = |name| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'reduce_sum'\nlibrary = 'kernels.so'\n\
             args = ['x', 'out', 'i32:rows', 'i32:cols', 'i32:x_stride_0', 'i32:x_stride_1']\n"
        )
    };
    scratch.config(&(table("right") + &table("wrong")));
    let cells = scratch.cells("");
    let is_strided = |cell: &Value| cell["suite"] == "strided";
    assert!(of(&cells, "right").iter().filter(|it| is_strided(it)).count() >= 3);
    assert!(of(&cells, "right").into_iter().all(agrees));
    let failed = Vec::from_iter(of(&cells, "wrong").into_iter().filter(|it| !agrees(it)));
    assert!(!failed.is_empty() && failed.into_iter().all(is_strided));
}
