//! The tokens that give a file its structure, with their brackets paired.

use std::collections::{BTreeSet, HashMap};

use super::lexer::{Kind, Source, Token};
use super::macros::directive_length;

/// The tokens outside directives, less the branches of `#if` whose brackets must not be counted.
#[derive(derive_more::Deref)]
pub(super) struct Code<'a> {
    #[deref]
    tokens: Vec<Token<'a>>,
    /// Where each is among all of the file's tokens.
    pub places: Vec<usize>,
    /// For an opening bracket its closing one, and for any other token itself.
    mates: Vec<usize>,
}

/// An `#if` that has not ended yet.
struct Conditional<'a> {
    /// The directive that began this branch.
    line: &'a [Token<'a>],
    /// How many tokens there were, and how many brackets were open, when this branch began.
    kept: usize,
    depth: isize,
    /// Whether this branch is `#if 0`.
    dead: bool,
    /// Whether an earlier branch opened or closed brackets, which this one would do again.
    spent: bool,
}

impl<'a> Code<'a> {
    /// An error is a clause that names the line.
    pub fn new(all: &[Token<'a>], source: &Source) -> Result<Self, String> {
        Self::of(all, counted(all, None), source).or_else(|why| {
            Self::of(all, counted(all, Some(Assumed::default())), source).map_err(|_| why)
        })
    }

    fn of(all: &[Token<'a>], places: Vec<usize>, source: &Source) -> Result<Self, String> {
        let tokens: Vec<Token> = places.iter().map(|&at| all[at]).collect();
        let (mut mates, mut open) = (Vec::from_iter(0..tokens.len()), Vec::new());
        let named =
            |token: &Token| format!("the `{}` on line {}", token.text, source.line(token.start));
        for (at, token) in tokens.iter().enumerate() {
            match step(token) {
                1 => open.push(at),
                -1 => {
                    let opening =
                        open.pop().ok_or_else(|| format!("{} closes nothing", named(token)))?;
                    let pair = (tokens[opening].text, token.text);
                    if !matches!(pair, ("(", ")") | ("[", "]") | ("{", "}")) {
                        return Err(format!("{} meets {}", named(&tokens[opening]), named(token)));
                    }
                    mates[opening] = at;
                }
                _ => {}
            }
        }
        match open.first() {
            Some(&at) => Err(format!("{} is never closed", named(&tokens[at]))),
            None => Ok(Self { tokens, places, mates }),
        }
    }

    /// The token's text, or nothing past the end.
    pub fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    /// The place after a token, or after all that it opens.
    pub fn after(&self, at: usize) -> usize {
        self.mates.get(at).unwrap_or(&at) + 1
    }

    /// The places from `start` that are in no deeper bracket, until the enclosing one closes.
    pub fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&at| Some(self.after(at)))
            .take_while(|&at| self.tokens.get(at).is_some_and(|token| step(token) >= 0))
    }

    /// Some tokens as a name is written: with a space only between two words, and after a comma.
    pub fn spelled(&self, range: std::ops::Range<usize>) -> String {
        let mut text = String::new();
        let wordy = |at: usize| matches!(self.tokens[at].kind, Kind::Word | Kind::Number);
        for at in range.clone() {
            if at > range.start && (self.text(at - 1) == "," || (wordy(at - 1) && wordy(at))) {
                text.push(' ');
            }
            text += self.text(at);
        }
        text
    }
}

fn step(token: &Token) -> isize {
    match token.text {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// The condition that is taken to hold of each set of macros: the first that was met. So of a brace
/// under `#ifdef WIDE` and another under `#ifndef WIDE`, only the first counts.
#[derive(Default)]
struct Assumed<'a>(HashMap<BTreeSet<&'a str>, Vec<&'a str>>);

impl<'a> Assumed<'a> {
    fn holds(&mut self, line: &[Token<'a>]) -> bool {
        let [_, directive, condition @ .., _] = line else { return true };
        let words = condition.iter().filter(|it| !it.is(&["defined", "(", ")"]));
        let macros = words.clone().filter(|it| it.kind == Kind::Word).map(|it| it.text);
        let negation = directive.text.ends_with("ndef").then_some("!");
        let spelled: Vec<&str> = negation.into_iter().chain(words.map(|it| it.text)).collect();
        directive.text == "else"
            || *self.0.entry(macros.collect()).or_insert_with(|| spelled.clone()) == spelled
    }
}

/// Every branch counts where each balances its own brackets, so a kernel is found in any of them.
/// With `assumed`, one that does not balance them counts only if its condition is taken to hold.
fn counted<'a>(all: &'a [Token<'a>], mut assumed: Option<Assumed<'a>>) -> Vec<usize> {
    let (mut kept, mut open) = (Vec::new(), Vec::<Conditional>::new());
    let (mut at, mut depth) = (0, 0);
    while let Some(token) = all.get(at) {
        if token.kind != Kind::Directive {
            kept.push(at);
            (at, depth) = (at + 1, depth + step(token));
            continue;
        }
        let line = &all[at..at + directive_length(&all[at..])];
        at += line.len();
        let dead = matches!(line, [_, _, zero, _] if zero.text == "0");
        match line.get(1).map_or("", |name| name.text) {
            "if" | "ifdef" | "ifndef" => {
                open.push(Conditional { line, kept: kept.len(), depth, dead, spent: false });
            }
            name @ ("elif" | "elifdef" | "elifndef" | "else" | "endif") => {
                let Some(ended) = open.pop() else { continue };
                let mut is_excluded = || {
                    depth != ended.depth && assumed.as_mut().is_some_and(|it| !it.holds(ended.line))
                };
                if ended.dead || ended.spent || is_excluded() {
                    kept.truncate(ended.kept);
                    depth = ended.depth;
                }
                let spent = ended.spent || depth != ended.depth;
                if name != "endif" {
                    open.push(Conditional { line, kept: kept.len(), depth, dead, spent });
                }
            }
            _ => {}
        }
    }
    kept
}
