//! Splitting source text into kernels and the declarations around them.

mod c_family;
mod code;
mod lexer;
mod macros;
mod shaders;
mod split;

use self::lexer::{Kind, Source, Token};
use self::macros::Macros;
use super::pieces::Split;
use super::{File, Language, faulty};

/// One top-level declaration, by its places in the file's code.
#[derive(Default)]
struct Declaration<'a> {
    end: usize,
    /// What other code may call it.
    names: Vec<&'a str>,
    /// Where it gives its own name, which is no use of that name.
    name_at: Option<usize>,
    /// Whether it may affect a kernel that never names it.
    global: bool,
    /// Whether another file can link with it.
    exported: bool,
    kernel: Option<Entry>,
    scope: Scope,
}

/// A kernel's definition.
struct Entry {
    /// Where its hash begins.
    from: usize,
    name: String,
    signature: String,
}

#[derive(Default)]
enum Scope {
    #[default]
    Same,
    /// A namespace, or `extern "C" {`, whose name is empty.
    Opens(String),
    Closes,
}

impl Declaration<'_> {
    fn of(end: usize) -> Self {
        Self { end, ..Self::default() }
    }

    fn unknown(end: usize) -> Self {
        Self { global: true, ..Self::of(end) }
    }
}

/// Splits the files at these places, in that order. They are read together, since a header's macros
/// decide what spacing means in the files that include it.
pub(super) fn split_all(
    files: &[File],
    wanted: &[usize],
    language: Option<Language>,
) -> Vec<Split> {
    let sources = Vec::from_iter(wanted.iter().map(|&at| source(&files[at], language)));
    let malformed = |source: &Source, why| format!("cannot be read as {}: {why}", source.language);
    let lexed = sources.iter().map(|source| {
        let source = source.as_ref().map_err(String::clone)?;
        Ok((source, tokens(source).map_err(|why| malformed(source, why))?))
    });
    let lexed: Vec<Result<(&Source, Vec<Token>), String>> = lexed.collect();
    let macros = Macros::of(lexed.iter().flatten().map(|(_, tokens)| tokens.as_slice()));
    let split = |(&at, lexed): (&usize, &Result<(&Source, Vec<Token>), String>)| {
        let find = |header: Option<&str>| match header {
            Some(header) => included(files, at, header),
            None => wanted.to_vec(),
        };
        let split = lexed.as_ref().map_err(String::clone).and_then(|(source, tokens)| {
            split::split(source, tokens, &macros, &find).map_err(|why| malformed(source, why))
        });
        split.unwrap_or_else(|why| {
            let text = String::from_utf8_lossy(&files[at].bytes);
            let lines = text.lines().filter(|line| line.trim_start().starts_with('#'));
            let headers = lines.filter_map(|line| line.split(['"', '<', '>']).nth(1));
            let includes =
                headers.filter(|it| !it.is_empty()).flat_map(|it| find(Some(it))).collect();
            Split { includes, ..faulty(&files[at], why) }
        })
    };
    wanted.iter().zip(&lexed).map(split).collect()
}

/// The names in a file's `#include` lines. A file that is no source text has none.
pub(super) fn headers(file: &File) -> Vec<String> {
    let Ok(source) = source(file, Some(Language::C)) else { return Vec::new() };
    let tokens = source.tokens().unwrap_or_default();
    let header = |line: &[Token]| match line {
        [_, word, name, ..] if word.is(&["include", "import"]) => {
            Some(name.text.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])?.to_owned())
        }
        _ => None,
    };
    macros::directives(&tokens).filter_map(|line| header(&tokens[line])).collect()
}

fn source(file: &File, language: Option<Language>) -> Result<Source<'_>, String> {
    if let Some(why) = &file.unread {
        return Err(why.clone());
    }
    let not_text = |at: usize| {
        let line = file.bytes[..at].iter().filter(|&&byte| byte == b'\n').count() + 1;
        format!("is neither an ELF file nor UTF-8 text: line {line} has a byte that is not text")
    };
    let text = str::from_utf8(&file.bytes).map_err(|error| not_text(error.valid_up_to()))?;
    if let Some(at) = text.trim_end_matches('\0').find('\0') {
        return Err(not_text(at));
    }
    let language = language.or(Language::of_extension(&file.extension));
    Ok(Source::new(text, language.unwrap_or_else(|| recognise(text))))
}

fn tokens<'s>(source: &'s Source) -> Result<Vec<Token<'s>>, String> {
    let tokens = source.tokens()?;
    Ok(if source.language == Language::Ptx { shaders::without_debug_data(tokens) } else { tokens })
}

/// The language that a text's own words show. Those in comments and strings do not count.
fn recognise(text: &str) -> Language {
    let source = Source::new(text, Language::C);
    let tokens = source.tokens().unwrap_or_default();
    let sign = |at: usize| {
        let text = |ahead: usize| tokens.get(at + ahead).map_or("", |token| token.text);
        let is = |ahead: usize, kind| tokens.get(at + ahead).is_some_and(|it| it.kind == kind);
        Some(match (text(0), text(1), text(2)) {
            ("__global__" | "__device__" | "__constant__", ..) => Language::Cuda,
            (".", "version", _) if is(2, Kind::Number) => Language::Ptx,
            (".", "entry", _) if is(2, Kind::Word) => Language::Ptx,
            ("@", stage, _) if shaders::WGSL_STAGES.contains(&stage) => Language::Wgsl,
            ("fn", _, "(") if is(1, Kind::Word) => Language::Wgsl,
            ("<metal_stdlib>", ..) | ("namespace", "metal", _) | ("[", "[", "kernel") => {
                Language::Msl
            }
            ("[", "[", "buffer" | "thread_position_in_grid") => Language::Msl,
            _ => return None,
        })
    };
    (0..tokens.len()).find_map(sign).unwrap_or(Language::C)
}

/// The files that an `#include` may mean. The search path is unknown, so that is any of its name,
/// unless one lies where the including file would look first.
fn included(files: &[File], from: usize, header: &str) -> Vec<usize> {
    fn base(path: &str) -> &str {
        path.rsplit(['/', '\\']).next().unwrap_or(path)
    }
    let beside = files[from].beside(header);
    match files.iter().position(|file| beside == file.name) {
        Some(at) => vec![at],
        None => (0..files.len()).filter(|&at| base(&files[at].name) == base(header)).collect(),
    }
}
