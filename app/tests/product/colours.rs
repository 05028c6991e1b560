//! Kernels whose verdict a test chooses for each run.

use serde_json::Value;

use crate::harness::Scratch;

/// What a kernel does, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Colour {
    Green,
    Amber,
    /// So many elements are wrong, by so much.
    Red(u32, u32),
}

pub const RED: Colour = Colour::Red(1, 1);

/// The kernels `a`, `b` and `c` negate 4,096 floats, and then spoil them as the environment says.
pub fn lab() -> Scratch {
    let scratch = Scratch::new();
    let function = |name| {
        format!("void {name}(float *x, float *y, int n) {{ neg(getenv(\"{name}\"), x, y, n); }}\n")
    };
    let neg = "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>
        static void neg(char *how, float *x, float *y, int n) {
            int count, by;
            sscanf(how, \"%d %d\", &count, &by);
            for (int i = 0; i < n; i++) y[i] = i >= count ? -x[i] : by ? by - x[i] : nextafterf(-x[i], 9);
        }\n";
    scratch.library(&(neg.to_owned() + &NAMES.map(function).concat()));
    configure(&scratch, "");
    scratch
}

pub const NAMES: [&str; 3] = ["a", "b", "c"];

/// With more text at the end of the config.
pub fn configure(scratch: &Scratch, more: &str) {
    let table = |name| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'neg'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\n\
         shapes = [4096]\nsuites = ['normal']\ntolerance = 'ulp:4'\n"
        )
    };
    scratch.config(&format!("name = 'lab'\n{}{more}", NAMES.map(table).concat()));
}

/// The exit code and the JSON of one run of these kernels, with any further arguments after a space.
pub fn collect(scratch: &Scratch, kernels: &[(&str, Colour)], more: &str) -> (i32, Value) {
    let names = Vec::from_iter(kernels.iter().map(|it| it.0)).join(",");
    let mut command = scratch.command(&format!("collect --json --kernel {names}{more}"));
    for &(name, colour) in kernels {
        let how = match colour {
            Colour::Green => "0 0".to_owned(),
            Colour::Amber => "1 0".to_owned(),
            Colour::Red(count, by) => format!("{count} {by}"),
        };
        command.env(name, how);
    }
    let output = command.output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}
