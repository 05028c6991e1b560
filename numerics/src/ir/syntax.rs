//! From a formula's text to statements and expressions.

use congruence_schema::grouped;

/// The most bytes in a formula.
const MAX_LENGTH: usize = 8_192;

/// The most levels of brackets, operators and blocks. Every later stage recurses through them.
const MAX_DEPTH: usize = 100;

/// Longer ones first, so that `**` is not read as two products.
const SYMBOLS: [&str; 29] = [
    "**", "//", "<<", ">>", "&", "|", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "^", "<",
    ">", "=", "(", ")", "[", "]", "{", "}", ",", "@", ";", "\n",
];

/// The binary operators that group from the left, the loosest first. `not` has a level of its own.
const LEVELS: [&[&str]; 9] = [
    &["or"],
    &["and"],
    &["not"],
    &["<", "<=", ">", ">=", "==", "!="],
    &["|"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "//", "%"],
];

/// A mistake in a formula.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct FormulaError {
    /// Where it lies, in bytes from the start of the formula.
    pub at: usize,
    /// A clause, which may be followed by a line of help.
    pub problem: String,
}

pub(super) type Parsed<T> = Result<T, FormulaError>;

pub(super) fn mistake<T>(at: usize, problem: impl ToString) -> Parsed<T> {
    Err(FormulaError { at, problem: problem.to_string() })
}

#[derive(Debug)]
pub(super) struct Expression<'a> {
    pub at: usize,
    pub term: Term<'a>,
    pub operands: Vec<Self>,
    depth: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Term<'a> {
    Whole(i64),
    Real(f64),
    /// A number in hex, and whether it has over eight digits.
    Hex(u64, bool),
    Name(&'a str),
    /// `@axis`.
    Position(&'a str),
    /// `x[i, j]`.
    Index(&'a str),
    Call(&'a str),
    /// `name = value`, among a call's arguments.
    Keyword(&'a str),
    Operator(&'a str),
}

/// A name, and where it stands.
pub(super) type Word<'a> = (usize, &'a str);

#[derive(Debug)]
pub(super) enum Statement<'a> {
    /// It names a value, changes a variable or stores an output, as the name has it.
    Assign(Word<'a>, Expression<'a>),
    /// `name[i, j] = value`.
    Put(Word<'a>, Vec<Expression<'a>>, Expression<'a>),
    /// `var name = value`, or `var name[axis] = value`.
    Variable(Word<'a>, Option<Word<'a>>, Expression<'a>),
    /// `split axis into outer, inner`.
    Split([Word<'a>; 3]),
    For(Word<'a>, Vec<Self>),
    If(Expression<'a>, Vec<Self>),
    /// A bare expression, which is the first output.
    Result(Expression<'a>),
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(is_letter)
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The names in an expression, but for those of functions.
pub fn names_in(text: &str) -> Vec<&str> {
    let tokens = tokens(text).unwrap_or_default();
    let names = tokens.windows(2).filter(|pair| is_name(pair[0].1) && pair[1].1 != "(");
    names.map(|pair| pair[0].1).collect()
}

pub(super) fn statements(text: &str) -> Parsed<Vec<Statement<'_>>> {
    Parser::new(text)?.block("")
}

pub(super) fn expression(text: &str) -> Parsed<Expression<'_>> {
    let mut parser = Parser::new(text)?;
    let expression = parser.expression()?;
    match parser.peek() {
        (_, "") => Ok(expression),
        (at, _) => mistake(at, format!("`{}` is left over", text[at..].trim())),
    }
}

/// The last token is empty. A line ends no statement within brackets, or after an operator.
fn tokens(text: &str) -> Parsed<Vec<Word<'_>>> {
    if text.len() > MAX_LENGTH {
        return mistake(0, format!("it is over {} characters long", grouped(MAX_LENGTH as u64)));
    }
    let (mut tokens, mut at, mut brackets) = (Vec::<Word>::new(), 0, 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let length = match first {
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '0'..='9' | '.' => number_length(rest),
            _ if is_letter(first) => rest.find(|c| !is_letter(c)).unwrap_or(rest.len()),
            _ => match SYMBOLS.iter().find(|&symbol| rest.starts_with(symbol)) {
                Some(symbol) => symbol.len(),
                None if first.is_whitespace() => first.len_utf8(),
                None => return mistake(at, format!("{first:?} has no meaning here")),
            },
        };
        let goes_on = tokens.last().is_some_and(|&(_, last)| {
            LEVELS.iter().any(|level| level.contains(&last)) || ["=", "**", "^"].contains(&last)
        });
        brackets += i32::from("([".contains(first)) - i32::from(")]".contains(first));
        let ends_a_line = first == '\n' && brackets <= 0 && !goes_on;
        if ends_a_line || !(first.is_whitespace() || first == '#') {
            tokens.push((at, &rest[..length]));
        }
        at += length;
    }
    tokens.push((text.trim_end().len(), ""));
    Ok(tokens)
}

/// Letters that follow a number are taken too, so that `2x` is reported whole.
fn number_length(text: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| {
        let is_sign =
            "+-".contains(c) && text[..at].ends_with(['e', 'E']) && !text.starts_with("0x");
        !(is_letter(c) || c == '.' || is_sign)
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

struct Parser<'a> {
    tokens: Vec<Word<'a>>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Parsed<Self> {
        Ok(Self { tokens: tokens(text)?, next: 0, depth: 0 })
    }

    fn peek(&self) -> Word<'a> {
        self.tokens[self.next]
    }

    fn second(&self) -> &'a str {
        self.tokens.get(self.next + 1).map_or("", |token| token.1)
    }

    fn take(&mut self, options: &[&str]) -> Option<Word<'a>> {
        let token = Some(self.peek()).filter(|token| options.contains(&token.1))?;
        self.next += usize::from(!token.1.is_empty());
        Some(token)
    }

    fn expect(&mut self, token: &str) -> Parsed<Word<'a>> {
        self.take(&[token]).map_or_else(|| self.missing(&format!("a `{token}`")), Ok)
    }

    fn missing<T>(&self, what: &str) -> Parsed<T> {
        match self.peek() {
            (at, "" | "\n") => mistake(at, format!("{what} is missing")),
            (at, found) => mistake(at, format!("{what} is missing before `{found}`")),
        }
    }

    fn name(&mut self) -> Parsed<Word<'a>> {
        let (_, next) = self.peek();
        if is_name(next) { self.expect(next) } else { self.missing("a name") }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let parsed = if self.depth > MAX_DEPTH { too_deep(self.peek().0) } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    /// The statements up to `end`.
    fn block(&mut self, end: &str) -> Parsed<Vec<Statement<'a>>> {
        let mut statements = Vec::new();
        loop {
            while self.take(&["\n", ";"]).is_some() {}
            if [end, ""].contains(&self.peek().1) {
                return self.expect(end).map(|_| statements);
            }
            statements.push(self.statement()?);
            match self.peek() {
                (_, "\n" | ";" | "") => {}
                (_, next) if next == end => {}
                (at, next @ (")" | "]" | "}")) => {
                    return mistake(at, format!("this `{next}` closes nothing"));
                }
                _ => return self.missing("an operator"),
            }
        }
    }

    fn braced(&mut self) -> Parsed<Vec<Statement<'a>>> {
        self.expect("{")?;
        self.nested(|parser| parser.block("}"))
    }

    fn statement(&mut self) -> Parsed<Statement<'a>> {
        if self.second() == "=" {
            let (name, _) = (self.name()?, self.expect("=")?);
            return Ok(Statement::Assign(name, self.expression()?));
        }
        // `var` is also what people call a variance.
        let keywords: &[&str] =
            if is_name(self.second()) { &["var", "split", "for", "if"] } else { &["if"] };
        Ok(match self.take(keywords).map(|token| token.1) {
            Some("var") => {
                let (name, mut axis) = (self.name()?, None);
                if self.take(&["["]).is_some() {
                    (axis, _) = (Some(self.name()?), self.expect("]")?);
                }
                self.expect("=")?;
                Statement::Variable(name, axis, self.expression()?)
            }
            Some("split") => {
                let (axis, _, outer) = (self.name()?, self.expect("into")?, self.name()?);
                self.expect(",")?;
                Statement::Split([axis, outer, self.name()?])
            }
            Some("for") => Statement::For(self.name()?, self.braced()?),
            Some(_) => Statement::If(self.expression()?, self.braced()?),
            None => match self.expression()? {
                Expression { at, term: Term::Index(name), operands, .. }
                    if self.take(&["="]).is_some() =>
                {
                    Statement::Put((at, name), operands, self.expression()?)
                }
                result => Statement::Result(result),
            },
        })
    }

    fn expression(&mut self) -> Parsed<Expression<'a>> {
        self.nested(|parser| parser.binary(0))
    }

    fn binary(&mut self, level: usize) -> Parsed<Expression<'a>> {
        let Some(&operators) = LEVELS.get(level) else { return self.signed() };
        if operators == ["not"] {
            let Some((at, not)) = self.take(operators) else { return self.binary(level + 1) };
            let operand = self.nested(|parser| parser.binary(level))?;
            return node(at, Term::Operator(not), vec![operand]);
        }
        let mut left = self.binary(level + 1)?;
        while let Some((at, operator)) = self.take(operators) {
            left = node(at, Term::Operator(operator), vec![left, self.binary(level + 1)?])?;
        }
        Ok(left)
    }

    /// As in Python, `-x ** 2` is `-(x ** 2)`, and powers group from the right.
    fn signed(&mut self) -> Parsed<Expression<'a>> {
        if let Some((at, minus)) = self.take(&["-"]) {
            return node(at, Term::Operator(minus), vec![self.nested(Self::signed)?]);
        }
        let base = self.operand()?;
        match self.take(&["**", "^"]) {
            Some((at, _)) => node(at, Term::Call("pow"), vec![base, self.nested(Self::signed)?]),
            None => Ok(base),
        }
    }

    fn operand(&mut self) -> Parsed<Expression<'a>> {
        let (at, token) = self.peek();
        if self.take(&["("]).is_some() {
            let inner = self.expression()?;
            return self.expect(")").map(|_| inner);
        }
        if self.take(&["@"]).is_some() {
            return node(at, Term::Position(self.name()?.1), Vec::new());
        }
        if token.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.next += 1;
            // C and CUDA end a float with an `f`.
            let real = || token.strip_suffix('f').unwrap_or(token).parse().map(Term::Real);
            let hex = |it: &str| Some(Term::Hex(u64::from_str_radix(it, 16).ok()?, it.len() > 8));
            let decimal = || token.parse().map(Term::Whole).or_else(|_| real()).ok();
            return match token.strip_prefix("0x").map_or_else(decimal, hex) {
                Some(number) => node(at, number, Vec::new()),
                None => mistake(at, format!("`{token}` is not a number")),
            };
        }
        if !is_name(token) {
            return self.missing("a number or a name");
        }
        self.next += 1;
        if self.peek().1.starts_with('.') {
            let problem = format!("a function is called by its bare name, without `{token}.`");
            return mistake(at, problem);
        }
        match self.take(&["(", "["]) {
            Some((_, "(")) => node(at, Term::Call(token), self.list(")")?),
            Some(_) => node(at, Term::Index(token), self.list("]")?),
            None => node(at, Term::Name(token), Vec::new()),
        }
    }

    fn list(&mut self, end: &str) -> Parsed<Vec<Expression<'a>>> {
        let mut items = Vec::new();
        while self.take(&[end]).is_none() {
            items.push(if self.second() == "=" {
                let ((at, name), _) = (self.name()?, self.expect("=")?);
                node(at, Term::Keyword(name), vec![self.expression()?])?
            } else {
                self.expression()?
            });
            if self.take(&[","]).is_none() {
                return self.expect(end).map(|_| items);
            }
        }
        Ok(items)
    }
}

fn node<'a>(at: usize, term: Term<'a>, operands: Vec<Expression<'a>>) -> Parsed<Expression<'a>> {
    let depth = 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0);
    if depth > MAX_DEPTH { too_deep(at) } else { Ok(Expression { at, term, operands, depth }) }
}

pub(super) fn too_deep<T>(at: usize) -> Parsed<T> {
    mistake(at, format!("it nests deeper than the limit of {MAX_DEPTH} levels"))
}
