//! One declaration of WGSL or PTX.

use std::collections::HashSet;

use super::code::Code;
use super::lexer::{Kind, Token};
use super::{Declaration, Entry};

pub(super) const WGSL_STAGES: &[&str] = &["compute", "vertex", "fragment"];

/// The WGSL declaration that begins at `start`.
pub(super) fn wgsl<'a>(code: &Code<'a>, start: usize) -> Declaration<'a> {
    let last = code.level(start).find(|&at| code[at].is(&["{", ";"]));
    let end = last.map_or(code.len(), |last| code.after(last));
    let head = || code.level(start).take_while(|&at| at < end);
    let keyword =
        head().find(|&at| code[at].is(&["fn", "struct", "const", "override", "alias", "var"]));
    let name = keyword.and_then(|at| match code.text(at + 1) {
        "<" => (at..end).find(|&at| code.text(at) == ">").map(|closing| closing + 1),
        _ => Some(at + 1),
    });
    let Some(name) = name.filter(|&name| name < end) else { return Declaration::unknown(end) };
    let staged = head().any(|at| code.text(at) == "@" && WGSL_STAGES.contains(&code.text(at + 1)));
    named(code, start..end, name, staged && code.text(end - 1) == "}")
}

/// The PTX declaration that begins at `start`.
pub(super) fn ptx<'a>(code: &Code<'a>, start: usize) -> Declaration<'a> {
    if code[start].is(&[".version", ".target", ".address_size"]) {
        let next = code.level(start + 1).find(|&at| code.text(at).starts_with('.'));
        return Declaration::unknown(next.unwrap_or(code.len()));
    }
    let (mut end, mut name, mut is_entry, mut is_function) = (start + 1, None, false, false);
    let mut initialised = false;
    for at in code.level(start) {
        end = code.after(at);
        match code.text(at) {
            ".entry" => (is_entry, is_function) = (true, true),
            ".func" => is_function = true,
            "=" => initialised = true,
            // A pragma may stand between a kernel's parameters and its body.
            ";" if is_function && code[at - 1].kind == Kind::Literal => {}
            ";" => break,
            "{" if !initialised => break,
            text if code[at].kind == Kind::Word && !text.starts_with('.') => {
                name.get_or_insert(at);
            }
            _ => {}
        }
    }
    let Some(name) = name else { return Declaration::unknown(end) };
    let several =
        !is_function && code.level(start).take_while(|&at| at < end).any(|at| code.text(at) == ",");
    Declaration {
        global: several,
        exported: !is_entry && code[start].is(&[".visible", ".weak"]),
        ..named(code, start..end, name, is_entry && code.text(end - 1) == "}")
    }
}

fn named<'a>(
    code: &Code<'a>,
    range: std::ops::Range<usize>,
    name: usize,
    is_kernel: bool,
) -> Declaration<'a> {
    let entry =
        || Entry { from: range.start, name: code.text(name).to_owned(), signature: String::new() };
    Declaration {
        names: vec![code.text(name)],
        name_at: Some(name),
        kernel: is_kernel.then(entry),
        ..Declaration::of(range.end)
    }
}

/// PTX without `.loc`, `.file`, debug sections and the labels that only they refer to. From here on
/// those count as comments.
pub(super) fn without_debug_data(tokens: Vec<Token>) -> Vec<Token> {
    let (mut kept, mut rest) = (Vec::new(), &tokens[..]);
    while let [token, after @ ..] = rest {
        let dropped = match token.text {
            _ if token.in_directive => None,
            ".loc" | ".file" => {
                // An instruction on the same line keeps all of it.
                let mut line = after.iter().take_while(|next| !next.begins_line);
                let length =
                    line.try_fold(0, |count, it| (!it.is(&[";", "{", "}"])).then_some(count + 1));
                length.filter(|&count| after[..count].iter().all(is_debug_argument))
            }
            ".section" if after.first().is_some_and(|name| name.text.starts_with(".debug")) => {
                after.iter().position(|it| it.text == "}").map(|closing| closing + 1)
            }
            _ => None,
        };
        kept.extend(dropped.is_none().then_some(*token));
        rest = &after[dropped.unwrap_or(0)..];
    }

    let is_label = |at: usize| {
        kept.get(at + 1).is_some_and(|next: &Token| next.text == ":")
            && ["$L__tmp", "$L__func_"].iter().any(|start| kept[at].text.starts_with(start))
    };
    let used: HashSet<&str> = (0..kept.len())
        .filter(|&at| kept[at].text.starts_with('$') && !is_label(at))
        .map(|at| kept[at].text)
        .collect();
    let unused = |at: usize| is_label(at) && !used.contains(kept[at].text);
    let stays = |&at: &usize| !(unused(at) || (at > 0 && unused(at - 1)));
    (0..kept.len()).filter(stays).map(|at| kept[at]).collect()
}

fn is_debug_argument(token: &Token) -> bool {
    matches!(token.kind, Kind::Number | Kind::Literal)
        || token.is(&[",", "+", "function_name", "inlined_at", ".debug_str"])
        || token.text.contains("info_string")
}
