//! Stock PyTorch as the oracle, and as the kernel.

use std::collections::BTreeSet;

use congruence_numerics::Op;

use crate::harness::{Scratch, agrees, have_python_with, json_of, list, says, text};

#[test]
fn the_reference_follows_pytorch_on_every_op() {
    if !have_python_with("torch") {
        return;
    }
    let scratch = Scratch::new();
    let cells = scratch.cells(
        " --backend cpu --variant strict --oracle torch --axis runtime --op exp,softmax,topk,qr",
    );
    for cell in &cells {
        assert!(cell["oracle"] == "torch" && agrees(cell), "{cell}");
    }
    for fact in ["PyTorch 2.", "on cpu", "threads: 1"] {
        assert!(says(&cells[0]["oracle_version"], fact), "{}", cells[0]);
    }

    // Those cells only show that the reference is right. These show that PyTorch computes the same.
    let cells = scratch.cells(" --kernel torch");
    assert_eq!(
        BTreeSet::from_iter(cells.iter().map(|it| it["op"].as_str().unwrap())).len(),
        Op::all().iter().filter(|op| op.is_in_pytorch()).count()
    );
    for cell in &cells {
        assert!(cell["oracle"] == "reference" && agrees(cell), "{cell}");
    }
}

#[test]
fn without_pytorch_no_other_oracle_stands_in() {
    if !have_python_with("json") {
        return;
    }
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("hidden")).unwrap();
    scratch.write("hidden/torch.py", "raise ImportError(\"No module named 'torch'\")");
    let without = |args| {
        let mut command = scratch.command(args);
        command.env("PYTHONPATH", scratch.path("hidden"));
        command
    };
    let refused = without("collect --kernel relu_cpu --oracle torch").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(text(&refused.stderr).contains("pip install torch"), "{}", text(&refused.stderr));
    assert!(!scratch.path("congruence.db").exists());

    scratch.library("void copy(float *x, float *out, int n) { while (n--) out[n] = -x[n]; }");
    scratch.config(
        "[[kernel]]\nname = 'copy'\nop = 'neg'\nlibrary = 'kernels.so'\n\
         args = ['x', 'out', 'i32:n']\noracle = 'torch'",
    );
    let run = json_of(&mut without("collect --json"));
    assert!(!list(&run["cells"]).is_empty());
    for cell in list(&run["cells"]) {
        assert!(cell["status"] == "ERROR" && cell["oracle"] == "torch", "{cell}");
        assert!(says(&cell["reason"], "pip install torch"), "{cell}");
    }
}
