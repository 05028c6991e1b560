//! An edit of anything that a kernel is made of shows in its history, and is not taken for flakiness.

use congruence_numerics::Tensor;

use crate::fleet::string;
use crate::harness::{Scratch, have_python_with, list};

const KERNEL: &str = "[[kernel]]\nname = 'mine'\nop = 'neg'\n";
const IN_C: &str = "library = 'kernels.so'\nfiles = ['x.npy']\n";

/// Runs a kernel good, bad, good and bad again, each after an edit.
fn assert_explained(field: &str, edit: impl Fn(&Scratch, bool)) {
    let (scratch, mut last) = (Scratch::new(), String::new());
    scratch.library(
        "#include <stdio.h>
         void mine(float *x, float *y, int n) {
             FILE *table = fopen(\"tables/offset\", \"r\");
             int offset = table ? fgetc(table) - '0' : 0;
             if (table) fclose(table);
             for (int i = 0; i < n; i++) y[i] = x[i] > 100 ? 0 : offset - x[i];
         }",
    );
    save(&scratch, 1.0);
    for (nth, good) in [true, false, true, false].into_iter().enumerate() {
        edit(&scratch, good);
        let run = scratch.json("collect");
        assert_eq!(run["cells"][0]["outcome"] == "failed", !good, "{field}: {run}");
        let changed = list(&run["changes"]).iter().flat_map(|it| list(&it["environment"]));
        assert_eq!(Vec::from_iter(changed.map(|it| string(&it["field"]))), [field][..nth.min(1)]);
        last = string(&run["cells"][0]["id"]).to_owned();
    }
    assert!(!scratch.serve().page(&format!("/cell/{last}")).contains("flaky"), "{field}");
}

fn save(scratch: &Scratch, factor: f32) {
    let values = (1..=2_000).map(|it| it as f32 / 50.0 * factor).collect();
    scratch.save("x.npy", &Tensor::from_f32(&[2_000], values).unwrap());
}

#[test]
fn an_edit_of_the_config_of_an_input_or_of_a_watched_file_is_named() {
    let configure = |scratch: &Scratch, count: &str, more: &str| {
        scratch.config(&format!("{KERNEL}{IN_C}args = ['x', 'out', 'i32:{count}']\n{more}"));
    };
    assert_explained("input_sha256", |scratch, good| {
        configure(scratch, "n", "");
        save(scratch, if good { 1.0 } else { 9.0 });
    });
    assert_explained("tolerance", |scratch, good| {
        configure(scratch, "n", if good { "tolerance = 'abs:1000'" } else { "" });
        save(scratch, 2.501);
    });
    assert_explained("settings_sha256", |scratch, good| {
        configure(scratch, if good { "n" } else { "n - 1" }, "")
    });
    assert_explained("dependencies_sha256", |scratch, good| {
        configure(scratch, "n", "watch = ['tables']");
        std::fs::create_dir_all(scratch.path("tables")).unwrap();
        scratch.write("tables/offset", if good { "0" } else { "1" });
    });
}

#[test]
fn an_edit_of_a_module_that_python_imports_from_anywhere_is_named() {
    if !have_python_with("numpy") {
        return;
    }
    assert_explained("dependencies_sha256", |scratch, good| {
        scratch.config(&format!("{KERNEL}python = 'kernel.py'\nfiles = ['x.npy']"));
        let lazily = "def mine(x):\n    import sys; sys.path.append('lib')\n    from maths import neg\n    return neg(x)";
        scratch.write("kernel.py", lazily);
        std::fs::create_dir_all(scratch.path("lib")).unwrap();
        // Both are as long, and may be written within a second, which Python's own cache cannot tell.
        scratch
            .write("lib/maths.py", format!("def neg(x): return {}x", if good { '-' } else { '+' }));
    });
}
