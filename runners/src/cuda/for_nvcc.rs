//! Lets NVRTC compile a file that was written for nvcc, without changing its device code.
//!
//! NVRTC has no standard headers and refuses host code, such as a launcher or a `main`. Device code
//! cannot call a host function, so leaving those out changes nothing that runs. Leaving out too
//! much gives a compile error, and never another kernel.

use std::path::PathBuf;

const LIMITS: &str = "congruence_limits.h";

const STANDARD: [&str; 40] = [
    "algorithm",
    "assert.h",
    "cassert",
    "cfloat",
    "chrono",
    "climits",
    "cmath",
    "cstddef",
    "cstdint",
    "cstdio",
    "cstdlib",
    "cstring",
    "ctime",
    "cublas_v2.h",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_launch_parameters.h",
    "float.h",
    "fstream",
    "iomanip",
    "iostream",
    "limits.h",
    "math.h",
    "memory",
    "random",
    "sstream",
    "stdbool.h",
    "stddef.h",
    "stdexcept",
    "stdint.h",
    "stdio.h",
    "stdlib.h",
    "string",
    "string.h",
    "sys/time.h",
    "time.h",
    "unistd.h",
    "vector",
    "numeric",
];

/// The name and text of each header that is stood in for.
pub(super) fn headers() -> Vec<(&'static str, &'static str)> {
    let standard = STANDARD.map(|name| (name, include_str!("../../kernels/cuda/shim/standard.h")));
    let limits = (LIMITS, include_str!("../../kernels/cuda/shim/limits.h"));
    [limits].into_iter().chain(standard).collect()
}

/// The text to compile, with every line where it was. It adds the options that the text needs.
pub(super) fn adapt(source: &str, options: &mut Vec<String>) -> String {
    // The toolkit's headers, such as `cuda_fp16.h`.
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let mut includes = homes.map(PathBuf::from).chain(["/usr/local/cuda".into()]);
    let toolkit = includes.find_map(|home| Some(home.join("include")).filter(|it| it.is_dir()));
    options.extend(toolkit.map(|folder| format!("-I{}", folder.display())));
    options.push(format!("--pre-include={LIMITS}"));
    // With that option, a function with no qualifier is device code.
    let is_given = |it: &String| it.contains("-default-device") || it.contains("-as-default");
    if options.iter().any(is_given) {
        return source.to_owned();
    }
    options.push("-default-device".to_owned());
    without_host_functions(source)
}

fn without_host_functions(source: &str) -> String {
    let (code, mut kept) = (only_code(source), source.as_bytes().to_vec());
    // Where the declaration under way began, and how deep inside its braces the scan is.
    let (mut start, mut depth, mut host) = (0, 0, false);
    for (at, byte) in code.iter().enumerate() {
        match (byte, depth) {
            (b'{', 0) => {
                let head = String::from_utf8_lossy(&code[start..at]);
                if words(&head).any(|word| word == "namespace") || head.trim() == "extern" {
                    start = at + 1;
                } else {
                    (depth, host) = (1, is_host_function(&head));
                }
            }
            (b'{', _) => depth += 1,
            (b';' | b'}', 0) => start = at + 1,
            (b'}', 1) => {
                let first = (start..at).find(|&it| !code[it].is_ascii_whitespace()).unwrap_or(at);
                if host {
                    blank(&mut kept[first..=at], &code[first..=at]);
                }
                (start, depth) = (at + 1, 0);
            }
            (b'}', _) => depth -= 1,
            _ => {}
        }
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Directives stay, since an `#if` may begin inside a function and end outside it.
fn blank(text: &mut [u8], code: &[u8]) {
    for (byte, seen) in text.iter_mut().zip(code) {
        if !matches!(*seen, b'\n' | DIRECTIVE) {
            *byte = b' ';
        }
    }
}

/// A macro before the name may stand for a qualifier, so it counts as one.
fn is_host_function(head: &str) -> bool {
    let Some((before, _)) = head.split_once('(') else { return false };
    let qualifier = |word: &str| {
        let shouted = word.len() > 2 && !word.bytes().any(|letter| letter.is_ascii_lowercase());
        shouted || ["constexpr", "struct", "class", "union"].contains(&word)
    };
    // A template's parameters are often in capitals too.
    let own =
        before.split_once('>').filter(|_| before.contains("template")).map_or(before, |it| it.1);
    !head.contains("__global__")
        && !head.contains("__device__")
        && !own.contains('=')
        && !words(own).any(qualifier)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// What [`only_code`] leaves in place of each byte of a directive. It counts as white space.
const DIRECTIVE: u8 = b'\t';

/// The source with its comments, literals and directives turned into white space.
fn only_code(source: &str) -> Vec<u8> {
    let text = source.as_bytes();
    let mut code = Vec::with_capacity(text.len());
    while let rest @ [first, ..] = &text[code.len()..] {
        // The length up to the first `end` that no backslash escapes.
        let until = |end: u8| {
            let mut at = 1;
            while rest.get(at).is_some_and(|&byte| byte != end && byte != b'\n') {
                let escaped = if rest[at + 1..].starts_with(b"\r\n") { 3 } else { 2 };
                at += if rest[at] == b'\\' { escaped } else { 1 };
            }
            rest.len().min(at + 1)
        };
        let in_number = code.last().is_some_and(u8::is_ascii_digit);
        let (length, filler) = match rest {
            [b'#', ..] => (until(b'\n'), DIRECTIVE),
            [b'/', b'/', ..] => (until(b'\n'), b' '),
            [b'/', b'*', inside @ ..] => (
                inside.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |at| at + 4),
                b' ',
            ),
            [b'"', ..] => (until(b'"'), b' '),
            [b'\'', ..] if !in_number => (until(b'\''), b' '),
            _ => (1, *first),
        };
        code.extend(rest[..length].iter().map(|&byte| if byte == b'\n' { byte } else { filler }));
    }
    code
}
