//! `check-source`, on text, folders and compiled code.

use crate::bad_input::assert_refused;
use crate::harness::{Scratch, have, have_program, list, of, text};

const SOURCE: &str = "
static const float TABLE[] = {1.5f, 2.5f, 3.5f};
float looks_up(int i) { return TABLE[i]; }
float doubles(float x) { return x + x; }
";

/// The exit code, and the statuses of some kernels.
fn compared(scratch: &Scratch, args: &str, kernels: &[&str]) -> String {
    let (code, found) = scratch.verdict(&format!("check-source {args}"));
    let status = |name: &&str| of(list(&found["cells"]), name)[0]["status"].to_string();
    format!("{code} {}", kernels.iter().map(status).collect::<Vec<_>>().join(" ")).replace('"', "")
}

#[test]
fn it_prints_the_diff_and_records_only_when_asked() {
    let scratch = Scratch::new();
    scratch.write("old.c", SOURCE);
    scratch.write("new.c", SOURCE.replace("x + x", "x * 2"));
    let output = scratch.run("check-source old.c new.c");
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stdout).contains("\n+float doubles(float x) { return x * 2; }"));
    assert!(!scratch.path("congruence.db").exists());
    scratch.run("check-source old.c new.c --record");
    assert_eq!(scratch.json("export")["summary"]["migration_changed"], 1);

    scratch.write("new.c", format!("\u{feff}{}", SOURCE.replace('\n', "\r\n")));
    assert!(scratch.run("check-source old.c new.c --record").status.success());
    assert_eq!(scratch.json("export")["summary"]["migration_changed"], 0);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let scratch = Scratch::new();
    scratch.write("old.c", SOURCE);
    assert_refused(&scratch, "check-source old.c new.c", "new.c cannot be read");
    for (contents, words) in [
        (&b"\n"[..], "is empty"),
        (b"void f() {\n", "the `{` on line 1 is never closed"),
        (b"void f() {}\n// \xe9\n", "line 2"),
        (b"\x7fELF\x02\x01\x01", "cannot be read as ELF"),
        (&vec![b';'; 17 << 20], "over the limit of 16 MiB"),
    ] {
        scratch.write("new.c", contents);
        assert_refused(&scratch, "check-source old.c new.c", words);
    }
}

#[test]
fn a_header_beside_a_file_is_a_part_of_it() {
    let scratch = Scratch::new();
    for (folder, width) in [("old", 16), ("new", 32)] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
        scratch.write(&format!("{folder}/tile.h"), format!("#define TILE {width}\n"));
        let source =
            "#include \"tile.h\"\n__global__ void a() { f(TILE); }\n__global__ void b() {}";
        scratch.write(&format!("{folder}/k.cu"), source);
    }
    for args in ["old new", "old/k.cu new/k.cu"] {
        assert_eq!(compared(&scratch, args, &["a", "b"]), "1 DIVERGED BYTE_IDENTICAL");
    }
    for folder in ["old", "new"] {
        let source = "#include <tile.h>\n__global__ void a() { f(TILE); }";
        scratch.write(&format!("{folder}/k.cu"), source);
    }
    assert_eq!(compared(&scratch, "old/k.cu new/k.cu", &["a"]), "1 DIVERGED");
}

/// The folders `old` and `new`, which both have these files.
fn folders(files: &[(&str, &[u8])]) -> Scratch {
    let scratch = Scratch::new();
    for folder in ["old", "new"] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
        files.iter().for_each(|(name, bytes)| scratch.write(&format!("{folder}/{name}"), bytes));
    }
    scratch
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_of_its_own_and_hides_no_other() {
    for odd in [&b"void odd() {\n"[..], b"\n", b"/* open", b"// \xe9", b"\x7fELF\x02\x01\x01"] {
        let scratch = folders(&[("plain.c", SOURCE.as_bytes()), ("odd.c", odd)]);
        let cells = ["doubles", "(file) odd.c"];
        assert_eq!(compared(&scratch, "old new", &cells), "2 BYTE_IDENTICAL ERROR");
        scratch.write("new/plain.c", SOURCE.replace("x + x", "x * 2"));
        assert_eq!(compared(&scratch, "old new", &cells), "1 DIVERGED ERROR");
        scratch.write("old/odd.c", "void odd() {}");
        assert_eq!(compared(&scratch, "old new", &["odd", "(file) odd.c"]), "1 ERROR ERROR");
    }
    let scratch = folders(&[("plain.c", SOURCE.as_bytes())]);
    std::os::unix::fs::symlink("gone", scratch.path("new/link.c")).unwrap();
    assert_eq!(
        compared(&scratch, "old new", &["doubles", "(file) link.c"]),
        "2 BYTE_IDENTICAL ERROR"
    );
    scratch.config("[[migration]]\nname = 'port'\nafter = { file = 'new' }\n");
    assert_refused(&scratch, "pin port --reason reviewed", "link.c cannot be read");
}

#[test]
fn a_kernel_that_needs_a_file_that_cannot_be_read_is_not_green() {
    let scratch = folders(&[
        ("odd.cuh", b"#define N 1\n{"),
        ("odd.cu", b"__device__ int helper() { return 1;"),
        ("a.cu", b"#include \"odd.cuh\"\n__global__ void includes() { f(N); }"),
        ("b.cu", b"__device__ int helper();\n__global__ void links() { helper(); }\n__global__ void apart() {}"),
    ]);
    let found = compared(&scratch, "old new", &["includes", "links", "apart"]);
    assert_eq!(found, "2 ERROR ERROR BYTE_IDENTICAL");
}

#[test]
fn recorded_comparisons_of_like_named_files_do_not_replace_each_other() {
    let scratch = folders(&[("a.c", SOURCE.as_bytes()), ("b.c", SOURCE.as_bytes())]);
    scratch.write("old/b.c", SOURCE.replace("x + x", "x * 2"));
    for folder in ["old", "new"] {
        let mut command =
            scratch.command("check-source a.c b.c --record --ledger ../congruence.db");
        command.current_dir(scratch.path(folder)).output().unwrap();
    }
    scratch.json("check-source old/b.c old/b.c --record");
    assert_eq!(scratch.json("export")["summary"]["migration_changed"], 1);
    scratch.write("old/b.c", SOURCE);
    scratch.json("check-source ./old/a.c old/b.c --record");
    assert_eq!(scratch.json("export")["summary"]["migration_changed"], 0);
}

#[test]
#[cfg(target_os = "linux")]
fn machine_code_is_compared_with_its_data_and_without_its_debug_sections() {
    let scratch = Scratch::new();
    let compile = |name: &str, source: String, flags: &str| {
        scratch.write(&format!("{name}.c"), source);
        scratch.cc(&format!("-O2 -c -ffunction-sections{flags} {name}.c -o {name}.o"));
    };
    compile("old", SOURCE.to_owned(), "");
    for (source, flags, expected) in [
        (SOURCE.to_owned(), " -g", "0 BYTE_IDENTICAL BYTE_IDENTICAL"),
        (SOURCE.replace("x + x", "x * x"), "", "1 BYTE_IDENTICAL DIVERGED"),
        (SOURCE.replace("2.5f", "2.25f"), "", "1 DIVERGED BYTE_IDENTICAL"),
    ] {
        compile("new", source, flags);
        assert_eq!(compared(&scratch, "old.o new.o", &["looks_up", "doubles"]), expected);
    }
}

/// Compiles `k.cu` with the options that follow the output's name. It exits with 3 if it cannot.
const NVRTC: &str = "
import sys
from ctypes import *
try: nvrtc = CDLL('libnvrtc.so.13')
except OSError: sys.exit(3)
name, *options = sys.argv[1:]
kind = name.split('.')[1].upper()
program, size = c_void_p(), c_size_t()
nvrtc.nvrtcCreateProgram(byref(program), open('k.cu', 'rb').read(), b'k.cu', 0, None, None)
options = (c_char_p * len(options))(*map(str.encode, options))
assert nvrtc.nvrtcCompileProgram(program, len(options), options) == 0
getattr(nvrtc, f'nvrtcGet{kind}Size')(program, byref(size))
output = create_string_buffer(size.value)
getattr(nvrtc, f'nvrtcGet{kind}')(program, output)
open(name, 'wb').write(output.raw)
";

#[test]
fn real_cubins_and_ptx_are_compared_by_kernel() {
    const CUDA: &str = r#"
        extern "C" __global__ void adds(float* x) { x[threadIdx.x] += 1; }
        extern "C" __global__ void shares(float* x) {
            __shared__ float tile[64];
            tile[threadIdx.x] = x[0];
            __syncthreads();
            x[1] = tile[3];
        }"#;
    let scratch = Scratch::new();
    let compile = |source: &str, args: &str| {
        scratch.write("k.cu", source);
        let mut python = std::process::Command::new("python3");
        python.args(["-c", NVRTC]).args(args.split(' ')).current_dir(scratch.path(""));
        let code = python.status().unwrap().code().unwrap();
        assert!(code == 0 || code == 3);
        code == 0
    };
    if !(have_program("python3") && have("NVRTC 13", compile(CUDA, "old.ptx"))) {
        return;
    }
    for (kind, arch) in [("cubin", 80), ("cubin", 90), ("cubin", 100), ("ptx", 90)] {
        compile(CUDA, &format!("old.{kind} -arch=sm_{arch}"));
        let same = if kind == "ptx" {
            "0 EQUIVALENT EQUIVALENT"
        } else {
            "0 BYTE_IDENTICAL BYTE_IDENTICAL"
        };
        for (source, flags, expected) in [
            (CUDA.to_owned(), " -lineinfo", same),
            (CUDA.replace("+= 1", "+= 2"), "", "1 DIVERGED BYTE_IDENTICAL"),
            (CUDA.replace("[64]", "[128]"), "", "1 BYTE_IDENTICAL DIVERGED"),
        ] {
            compile(&source, &format!("new.{kind} -arch=sm_{arch}{flags}"));
            let found = compared(&scratch, &format!("old.{kind} new.{kind}"), &["adds", "shares"]);
            assert_eq!(found, expected, "{kind} for sm_{arch}");
        }
    }
}
