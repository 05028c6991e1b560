//! Ops that a config defines by their formulas, and ops with several outputs.

use congruence_numerics::Tensor;
use serde_json::Value;

use crate::harness::{
    Scratch, agrees, changed, have_python_with, have_webgpu, list, samples, says, text,
};

const MANUAL: &str = include_str!("../../../docs/formulas.md");

/// A folder whose config has every `[[op]]` of the manual.
fn with_the_manual_s_ops() -> Scratch {
    let blocks = MANUAL.split("```toml\n").skip(1).map(|it| it.split("```").next().unwrap());
    let scratch = Scratch::new();
    scratch.write("congruence.toml", String::from_iter(blocks));
    scratch
}

fn refusal(op: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("congruence.toml", format!("[[op]]\nname = 'mine'\n{op}"));
    let output = scratch.run("ops");
    assert_eq!(output.status.code(), Some(2), "{op}");
    text(&output.stderr).to_owned()
}

fn first_cause(cell: &Value) -> (&str, &str) {
    let first = &cell["causes"][0];
    (first["cause"].as_str().unwrap_or("none"), first["confidence"].as_str().unwrap_or("none"))
}

#[test]
fn a_formula_gets_bit_exact_kernels_and_correct_plain_ones() {
    let backends = if have_webgpu() { "cpu,webgpu" } else { "cpu" };
    let ops = "quick_gelu,l2_normalize,running_sum,splitmix64";
    let cells = with_the_manual_s_ops().cells(&format!(" --op {ops} --backend {backends}"));
    for op in ops.split(',') {
        assert!(cells.iter().filter(|cell| cell["op"] == op).count() >= 8, "{op}");
    }
    for cell in &cells {
        assert!(agrees(cell), "{cell}");
        assert!(cell["variant"] == "native" || cell["outcome"] == "identical", "{cell}");
    }
}

#[test]
fn check_passes_another_evaluation_of_a_formula_and_names_a_wrong_one() {
    let (scratch, x) = (with_the_manual_s_ops(), samples(&[3, 20, 67], 1));
    let values = x.as_f32().unwrap();
    let normalised = |terms: usize| {
        changed(&x, |at, x| {
            let row = &values[at / 67 * 67..][..terms];
            x / (row.iter().fold(0.0, |sum, x| sum + x * x) + 1e-12).sqrt()
        })
    };
    let in_f64 = changed(&x, |at, x| {
        let squares: f64 = values[at / 67 * 67..][..67].iter().map(|&x| f64::from(x).powi(2)).sum();
        (f64::from(x) / squares.sqrt()) as f32
    });
    let gelu = |slope: f64| {
        changed(&x, |_, x| (f64::from(x) / (1.0 + (-slope * f64::from(x)).exp())) as f32)
    };
    scratch.save("x.npy", &x);
    let check = |op: &str, reference: &Tensor, candidate: &Tensor| {
        scratch.save("ref.npy", reference);
        scratch.save("out.npy", candidate);
        scratch.verdict(&format!("check ref.npy out.npy --op {op} --input x.npy"))
    };
    assert_eq!(check("l2_normalize", &in_f64, &normalised(67)).0, 0);
    let (code, cell) = check("l2_normalize", &in_f64, &normalised(64));
    assert_eq!((code, first_cause(&cell)), (1, ("tail", "proven")), "{cell}");

    assert_eq!(check("quick_gelu", &gelu(1.702), &gelu(1.702)).0, 0);
    // Two sides that share a mistake do not pass.
    assert_eq!(check("quick_gelu", &gelu(1.7), &gelu(1.7)).0, 1);
    let (code, cell) = check("quick_gelu", &gelu(1.702), &gelu(1.7));
    assert_eq!((code, first_cause(&cell).0), (1, "wrong_variant"), "{cell}");
}

#[test]
fn a_user_s_kernel_is_held_to_a_user_s_formula() {
    let scratch = Scratch::new();
    scratch.library(
        "#include <math.h>
         void right(float *x, float *out, int n) { while (n--) out[n] = x[n] / (1 + fabsf(x[n])); }
         void wrong(float *x, float *out, int n) { while (n--) out[n] = x[n] / (1 + x[n] * x[n]); }",
    );
    let kernel = |name| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'softsign'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\n"
        )
    };
    let op = "[[op]]\nname = 'softsign'\nformula = 'x / (1 + abs(x))'\n";
    scratch.config(&format!("{op}{}{}", kernel("right"), kernel("wrong")));
    assert_eq!(scratch.verdict("collect --kernel right --fail-on fail").0, 0);
    let wrong = scratch.cells(" --kernel wrong");
    assert!(wrong.len() > 3 && wrong.iter().all(|cell| cell["outcome"] == "failed"), "{wrong:?}");
}

#[test]
fn a_wrong_kernel_of_a_formula_that_only_sums_gets_its_cause() {
    let scratch = Scratch::new();
    scratch.library(
        "void squares(float *x, float *out, int rows, int cols) {
             for (int row = 0; row < rows; row++, x += cols) {
                 out[row] = 0;
                 for (int col = 0; col < cols / 4 * 4; col++) out[row] += x[col] * x[col];
             }
         }",
    );
    scratch.config(
        "[[op]]\nname = 'energy'\ninputs = ['x[rows, cols]']\nformula = 'sum(x * x)'\n\
         [[kernel]]\nname = 'squares'\nop = 'energy'\nlibrary = 'kernels.so'\n\
         args = ['x', 'out', 'i32:rows', 'i32:cols']",
    );
    let cells = scratch.cells("");
    assert!(cells.iter().any(agrees), "{cells:?}");
    assert!(cells.iter().any(|cell| first_cause(cell) == ("tail", "proven")), "{cells:?}");
}

#[test]
fn ops_and_emit_know_a_user_s_op() {
    let scratch = with_the_manual_s_ops();
    let listed = scratch.json("ops");
    assert!(list(&listed["ops"]).iter().any(|op| op["op"] == "quick_gelu"));
    assert!(text(&scratch.run("ops l2_normalize").stdout).contains("x / sqrt(sum(x * x) + 1e-12)"));
    for (backend, mark) in
        [("cuda", "__global__"), ("webgpu", "@compute"), ("metal", "kernel void")]
    {
        let emitted = scratch.json(&format!("emit quick_gelu --backend {backend}"));
        assert!(says(&emitted["source"], mark), "{backend}");
    }
}

#[test]
fn a_mistake_is_shown_with_its_line_and_column() {
    for (op, place, why) in [
        ("formula = 'x * sigmod(x)'", "line 3, column 16", "the nearest is `sigmoid`"),
        ("formula = '''\ny = x * 2\ny + z\n'''", "line 5, column 5", "unknown name"),
        ("formula = \"(x + 1\"", "line 3, column 18", "`)` is missing"),
        ("formula = \"\\tx × 2\"", "line 3, column 16", "has no meaning"),
        ("formula = 'torch.exp(x)'", "line 3, column 12", "bare name"),
        ("inputs = ['x[n]', 'y[n']\nformula = 'x + y'", "line 3", "is written like"),
        ("inputs = ['x[n]', 'y[n]']\nformula = 'x'", "line 4", "no output depends on the input y"),
    ] {
        let message = refusal(op);
        assert!(message.contains(place) && message.contains(why), "{op}: {message}");
    }
}

#[test]
fn a_formula_past_a_limit_is_refused() {
    let doubling =
        String::from_iter((0..40).map(|at| format!("a{} = exp(a{at}) + a{at}; ", at + 1)));
    for (formula, why) in [
        ("x + ".repeat(5_000) + "x", "8,192 characters"),
        ("(".repeat(500) + "x" + &")".repeat(500), "nests deeper"),
        ("-".repeat(5_000) + "x", "nests deeper"),
        (format!("a0 = x; {doubling}a40"), "the limit is 256"),
        ("x ** 1000".to_owned(), "at most 16"),
    ] {
        let message = refusal(&format!("formula = '{formula}'"));
        assert!(message.contains(why) && message.len() < 2_000, "{message}");
    }
    let endless = "sizes = { turns = '2000000000' }\nformula = 'sum(x * @turns, turns)'";
    assert!(refusal(endless).contains("no case can be made"));
}

#[test]
fn each_output_is_checked_and_equal_values_may_have_either_index() {
    let scratch = Scratch::new();
    let header = r#"{"values": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "indices": {"dtype": "I64", "shape": [2], "data_offsets": [8, 24]}}"#;
    let save = |name: &str, values: [f32; 2], indices: [i64; 2]| {
        let (values, indices) = (values.map(f32::to_le_bytes), indices.map(i64::to_le_bytes));
        let length = (header.len() as u64).to_le_bytes();
        let parts = [&length, header.as_bytes(), values.as_flattened(), indices.as_flattened()];
        scratch.write(name, parts.concat());
    };
    scratch.save("x.npy", &Tensor::from_f32(&[4], vec![1.5, 7.5, 3.5, 7.5]).unwrap());
    save("ref.safetensors", [7.5; 2], [1, 3]);
    let check = |values, indices| {
        save("out.safetensors", values, indices);
        let (code, all) = scratch
            .verdict("check ref.safetensors out.safetensors --op topk --input x.npy --attr k=2");
        assert_eq!(list(&all["cells"]).len(), 2, "{all}");
        (code, all)
    };
    let (code, all) = check([7.5; 2], [3, 1]);
    assert_eq!(code, 0, "{all}");
    assert!(list(&all["cells"]).iter().any(|cell| first_cause(cell).0 == "tie"), "{all}");
    for indices in [[1, 1], [1, 2], [1, 4], [1, -1], [1, 3 + (1 << 32)]] {
        assert_eq!(check([7.5; 2], indices).0, 1, "{indices:?}");
    }
    assert_eq!(check([7.5, 3.5], [1, 3]).0, 1);
}

#[test]
fn a_python_kernel_returns_several_outputs_and_only_the_wrong_one_fails() {
    if !have_python_with("numpy") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "fused.py",
        "import numpy\n\ndef fused(x, residual, weight, eps):\n    total = (x + residual).astype('f8')\n    \
         out = total / numpy.sqrt((total * total).mean(-1, keepdims=True) + eps) * weight\n    \
         return out.astype('f4'), x - residual\n",
    );
    scratch.config(
        "[[kernel]]\nname = 'fused'\nop = 'add_rms_norm'\npython = 'fused.py'\nsuites = ['normal', 'ragged']",
    );
    let cells = scratch.cells("");
    assert!(cells.len() >= 4);
    for cell in &cells {
        assert_eq!(agrees(cell), cell["attributes"]["output"] != "sum", "{cell}");
    }
}
