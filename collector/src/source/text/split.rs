//! Cuts one file's tokens into pieces, and notes how the preprocessor and scopes tie them together.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use congruence_schema::Hash;

use super::code::Code;
use super::lexer::{Kind, Source, Token};
use super::macros::{Macros, directive_length, directives};
use super::{Declaration, Entry, Scope, c_family, shaders};
use crate::source::pieces::{FileKind, Form, MAX_PIECES, Piece, Role, Split};
use crate::source::{Language, shortened};

/// The most namespaces and conditionals around one piece.
const MAX_NESTING: usize = 256;

/// `find` gives the files that a header's name may mean, or that any name may. An error is a clause.
pub(super) fn split(
    source: &Source,
    tokens: &[Token],
    macros: &Macros,
    find: &dyn Fn(Option<&str>) -> Vec<usize>,
) -> Result<Split, String> {
    let code = Code::new(tokens, source)?;
    let mut cutter = Cutter {
        source,
        tokens,
        macros,
        find,
        verbatim: source.has_doubtful_join(),
        pieces: Vec::new(),
        scopes: Vec::new(),
        conditionals: Vec::new(),
        includes: Vec::new(),
        headers: HashSet::new(),
        definitions: Vec::new(),
        macros_seen_until: 0,
    };
    let (mut at, mut next, mut outside, mut copied) = (0, 0, String::new(), 0);
    while at < tokens.len() {
        if cutter.pieces.len() >= MAX_PIECES {
            return Err(format!("it has over {MAX_PIECES} declarations, which is the limit"));
        }
        if cutter.scopes.len() + cutter.conditionals.len() > MAX_NESTING {
            return Err(format!("it nests over {MAX_NESTING} scopes, which is the limit"));
        }
        if code.places.get(next) != Some(&at) {
            at = cutter.cut_uncounted(at);
            continue;
        }
        let declaration = match source.language {
            _ if code.text(next) == "}" => {
                Declaration { scope: Scope::Closes, ..Declaration::of(next + 1) }
            }
            // A stray semicolon, as after a function's brace, declares nothing.
            _ if code.text(next) == ";" => Declaration::of(next + 1),
            Language::Wgsl => shaders::wgsl(&code, next),
            Language::Ptx => shaders::ptx(&code, next),
            language => c_family::declaration(&code, next, language, macros),
        };
        next = declaration.end.clamp(next + 1, code.len());
        let range = at..code.places[next - 1] + 1;
        if declaration.kernel.is_some() {
            outside += &source.original[copied..tokens[at].start];
            copied = tokens[range.end - 1].end;
        }
        at = range.end;
        cutter.cut_declaration(range, declaration, &code);
    }
    outside += &source.original[copied..];
    Ok(cutter.finish(outside))
}

struct Cutter<'t> {
    source: &'t Source<'t>,
    tokens: &'t [Token<'t>],
    macros: &'t Macros<'t>,
    find: &'t dyn Fn(Option<&str>) -> Vec<usize>,
    /// Whether no spacing can be trusted to be only spacing.
    verbatim: bool,
    pieces: Vec<Piece>,
    /// The name and the opening piece of each scope that is open.
    scopes: Vec<(String, usize)>,
    /// The piece with the `#if` of each conditional that is open. It links to the other branches.
    conditionals: Vec<usize>,
    includes: Vec<usize>,
    headers: HashSet<&'t str>,
    /// The pieces that define macros.
    definitions: Vec<usize>,
    /// The macros before this piece may be read by a header that is not at hand.
    macros_seen_until: usize,
}

impl<'t> Cutter<'t> {
    /// Cuts a directive, or code that is not counted, and returns where that ends.
    fn cut_uncounted(&mut self, start: usize) -> usize {
        let rest = &self.tokens[start..];
        if rest[0].kind == Kind::Directive {
            let end = start + directive_length(rest);
            self.cut(start..end, None);
            return end;
        }
        let length = rest.iter().position(|it| it.kind == Kind::Directive).unwrap_or(rest.len());
        let (piece, conditional) =
            (self.cut(start..start + length, None), self.conditionals.last());
        // Another compiler may take this branch, and anything in it may be a definition.
        self.pieces[piece].names = self.pieces[piece].mentions.clone();
        let is_dead =
            start >= 3 && self.tokens[start - 3].text == "if" && self.tokens[start - 2].text == "0";
        match conditional {
            _ if is_dead => self.pieces[piece].names.clear(),
            Some(&opening) => self.pieces[opening].links.push(piece),
            None => {}
        }
        start + length
    }

    fn cut_declaration(&mut self, mut range: Range<usize>, declaration: Declaration, code: &Code) {
        let from = declaration.kernel.as_ref().map_or(range.start, |it| code.places[it.from]);
        // What comes before the first qualifier is outside the hash, and still the kernel's own.
        let heading = (from > range.start).then(|| {
            let heading = self.cut(range.start..from, None);
            let text =
                &self.source.original[self.tokens[range.start].start..self.tokens[from].start];
            let piece = &mut self.pieces[heading];
            piece.form = Form { normal: piece.form.normal, ..Form::verbatim(text.to_owned()) };
            piece.role = Role::Attached;
            heading
        });
        range.start = from;
        let index = self.cut(range, declaration.name_at.map(|at| code.places[at]));
        let piece = &mut self.pieces[index];
        piece.links.extend(heading);
        piece.global |= declaration.global;
        piece.exported = declaration.exported;
        let text = &piece.form.text;
        piece.is_prototype = !declaration.exported
            && text.ends_with(';')
            && (declaration.name_at.is_some()
                || text.split_whitespace().any(|it| it.ends_with("extern")));
        piece.names.extend(declaration.names.iter().map(|&name| name.to_owned()));
        if let Some(name) =
            declaration.name_at.map(|at| code.text(at)).or(declaration.names.last().copied())
        {
            piece.label = shortened(name, 60);
        }
        if let Some(Entry { name, signature, .. }) = declaration.kernel {
            let scopes = self.scopes.iter().filter(|(name, _)| !name.is_empty());
            let name = scopes.map(|(scope, _)| format!("{scope}::")).chain([name]).collect();
            piece.role = Role::Kernel { name, signature };
        }
        match declaration.scope {
            Scope::Same => {}
            Scope::Opens(name) => self.scopes.push((name, index)),
            Scope::Closes => {
                if let Some((_, opening)) = self.scopes.pop() {
                    self.pieces[opening].links.push(index);
                }
            }
        }
    }

    /// Adds a piece of these tokens, and returns its place.
    fn cut(&mut self, range: Range<usize>, own_name: Option<usize>) -> usize {
        let (tokens, index) = (&self.tokens[range.clone()], self.pieces.len());
        let text = &self.source.original[tokens[0].start..tokens[tokens.len() - 1].end];
        let mut form = Form::verbatim(text.to_owned());
        form.normal = match self.verbatim {
            true => Hash::of(text.replace("\r\n", "\n")),
            false => self.macros.normal(tokens, self.source),
        };
        let words = range.filter(|&at| Some(at) != own_name && self.tokens[at].kind == Kind::Word);
        // In PTX, `name.x` is one word.
        let words = words.filter_map(|at| self.tokens[at].text.split('.').next());
        let label = shortened(text.lines().next().unwrap_or_default().trim(), 60);
        self.pieces.push(Piece {
            mentions: BTreeSet::from_iter(words).into_iter().map(str::to_owned).collect(),
            links: self.scopes.iter().map(|&(_, at)| at).chain(self.conditionals.clone()).collect(),
            ..Piece::new(label, form)
        });
        for line in directives(tokens) {
            self.note_directive(index, &tokens[line.clone()], line.len() == tokens.len());
        }
        index
    }

    fn finish(mut self, outside: String) -> Split {
        for &at in self.definitions.iter().filter(|&&at| at < self.macros_seen_until) {
            // What a kernel defines in its own body is found by name.
            self.pieces[at].global |= self.pieces[at].role == Role::Outside;
        }
        let normal = match self.verbatim {
            true => Hash::of(outside.replace("\r\n", "\n")),
            false => Piece::normal_outside(&self.pieces),
        };
        let outside = Form { normal, ..Form::verbatim(outside) };
        Split { pieces: self.pieces, outside, includes: self.includes, kind: FileKind::Text }
    }

    /// `alone` says that the directive is the whole piece, and not within a declaration.
    fn note_directive(&mut self, index: usize, line: &[Token<'t>], alone: bool) {
        let argument = line.get(2).map_or("", |token| token.text);
        let piece = &mut self.pieces[index];
        match line.get(1).map_or("", |name| name.text) {
            "define" | "undef" => {
                piece.names.push(argument.to_owned());
                piece.reaches_all |= line.iter().any(|token| token.is(&["##", "%:%:"]));
                if alone {
                    piece.label = shortened(argument, 60);
                }
                self.definitions.push(index);
            }
            "if" | "ifdef" | "ifndef" => self.conditionals.push(index),
            name @ ("elif" | "elifdef" | "elifndef" | "else" | "endif") => {
                if let Some(&opening) = self.conditionals.last() {
                    self.pieces[opening].links.push(index);
                }
                if name == "endif" {
                    self.conditionals.pop();
                }
            }
            "include" | "include_next" | "import" => {
                // A macro may stand for the name.
                let named = argument.starts_with(['"', '<']);
                let found = (self.find)(named.then(|| argument.trim_matches(['"', '<', '>'])));
                let standard = found.is_empty() && argument.starts_with('<');
                // Generators repeat their standard headers before each kernel, to no effect.
                if standard && !argument.contains("assert") && self.headers.contains(argument) {
                    return;
                }
                if self.conditionals.is_empty() {
                    self.headers.insert(argument);
                }
                piece.global = true;
                if found.is_empty() || !named {
                    piece.unseen = (!standard).then(|| shortened(argument, 60));
                    let until = if standard { index } else { usize::MAX };
                    self.macros_seen_until = self.macros_seen_until.max(until);
                }
                self.includes.extend(found);
            }
            _ => piece.global |= alone,
        }
    }
}
