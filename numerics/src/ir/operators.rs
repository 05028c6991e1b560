//! Expressions and operators: their types, and the values that they make.

use super::Operation::{self, *};
use super::lower::Lowering;
use super::syntax::{Expression, Parsed, Term, mistake, too_deep};
use super::{Id, Type};

/// The most levels of expressions and calls together.
const MAX_DEPTH: usize = 200;

/// The most values, with every function expanded.
const MAX_VALUES: usize = 5_000;

/// What stands for an optional input that a call leaves out: zero, under a guard that is false.
pub(super) const LEFT_OUT: Operation = Load(usize::MAX);

impl Lowering<'_> {
    pub(super) fn expression(&mut self, expression: &Expression) -> Parsed<Id> {
        if self.graph.nodes.len() > MAX_VALUES {
            return mistake(expression.at, format!("it expands to over {MAX_VALUES} values"));
        }
        self.depth += 1;
        let value =
            if self.depth > MAX_DEPTH { too_deep(expression.at) } else { self.term(expression) };
        self.depth -= 1;
        value
    }

    pub(super) fn typed(&mut self, expression: &Expression, kind: Type) -> Parsed<Id> {
        let value = self.expression(expression)?;
        self.converted(expression.at, value, kind)
    }

    /// A truth value may stand for 0 or 1, a whole number for a real or a word, and either integer for a wider one.
    pub(super) fn converted(&mut self, at: usize, value: Id, kind: Type) -> Parsed<Id> {
        Ok(match (self.graph.kind(value), kind, self.graph.constant(value)) {
            _ if self.graph.nodes[value].operation == LEFT_OUT => self.graph.real(0.0),
            (from, to, _) if from == to => value,
            (Type::Bool, _, Some(holds)) if kind.wraps() => {
                let whole = self.graph.whole(holds as i32);
                self.as_integer(at, whole, kind)?
            }
            (Type::Whole | Type::Bool, Type::Word, _) => self.as_integer(at, value, kind)?,
            (from, to, _) if from != Type::Real && to.is_long() => {
                self.as_integer(at, value, to)?
            }
            (from, Type::Real, _) if from.wraps() => {
                let help = "`/`, `^`, `abs` and `sum` take reals, and a decimal past 2^31 is one. Write it in hex, and exclusive or as `xor(a, b)`";
                return mistake(at, format!("a real cannot hold every such integer\nhelp: {help}"));
            }
            (from, to, _) if from.wraps() && to != Type::Bool => {
                let help = "`int32(x)` and `uint32(x)` take its low bits";
                return mistake(at, format!("this integer may not fit here\nhelp: {help}"));
            }
            (_, Type::Real, Some(constant)) => self.graph.real(constant),
            (Type::Whole, Type::Real, _) => self.graph.add(ToReal, &[value], kind),
            (Type::Bool, ..) => {
                let [one, zero] = [1, 0].map(|it| self.graph.whole(it));
                let [one, zero] = [self.converted(at, one, kind)?, self.converted(at, zero, kind)?];
                self.graph.add(Select, &[value, one, zero], kind)
            }
            (_, Type::Bool, _) => {
                return mistake(at, "a condition is needed here, such as `x > 0`");
            }
            _ => {
                let help = "`//` divides whole numbers, and `0.0` starts a real variable";
                return mistake(at, format!("a whole number is needed here\nhelp: {help}"));
            }
        })
    }

    fn term(&mut self, Expression { at, term, operands, .. }: &Expression) -> Parsed<Id> {
        let at = *at;
        match *term {
            Term::Whole(whole) => self.number(at, whole as f64, true),
            Term::Real(real) => self.number(at, real, false),
            Term::Hex(bits, is_long) => {
                let words = [bits, bits >> 32].map(|it| self.graph.word(it as u32));
                Ok(if is_long { self.graph.pair(words, Type::Uint64) } else { words[0] })
            }
            Term::Name(name) => self.name((at, name)),
            Term::Index(name) => self.indexed((at, name), operands),
            Term::Position(name) => {
                let axis = self.axis((at, name))?;
                self.counted_axes.push(name.to_owned());
                Ok(self.position(axis))
            }
            Term::Keyword(name) => {
                mistake(at, format!("only an op's argument has a name, such as {name}"))
            }
            Term::Operator(operator) => {
                let values = self.all(operands)?;
                self.operator(at, operator, &values)
            }
            Term::Call(name) => self.call(at, name, operands),
        }
    }

    pub(super) fn all(&mut self, expressions: &[Expression]) -> Parsed<Vec<Id>> {
        expressions.iter().map(|it| self.expression(it)).collect()
    }

    pub(super) fn all_as(&mut self, at: usize, values: &[Id], kind: Type) -> Parsed<Vec<Id>> {
        values.iter().map(|&it| self.converted(at, it, kind)).collect()
    }

    pub(super) fn number(&mut self, at: usize, value: f64, is_whole: bool) -> Parsed<Id> {
        if !(value as f32).is_finite() {
            let help = "write `inf` or `nan` if you mean one";
            return mistake(at, format!("this is no finite f32\nhelp: {help}"));
        }
        let fits = is_whole && value.abs() <= i32::MAX.into();
        Ok(if fits { self.graph.whole(value as i32) } else { self.graph.real(value) })
    }

    /// Two values in the narrowest type of number that holds both.
    pub(super) fn alike(&mut self, at: usize, a: Id, b: Id) -> Parsed<(Id, Id, Type)> {
        let kinds = [a, b].map(|it| self.graph.kind(it));
        let widest_first = [Type::Real, Type::Uint64, Type::Int64, Type::Word];
        let kind = widest_first.into_iter().find(|it| kinds.contains(it)).unwrap_or(Type::Whole);
        Ok((self.converted(at, a, kind)?, self.converted(at, b, kind)?, kind))
    }

    pub(super) fn operator(&mut self, at: usize, operator: &str, values: &[Id]) -> Parsed<Id> {
        let (a, b) = (values[0], values[values.len() - 1]);
        match (operator, values.len()) {
            ("not" | "and" | "or", _) => {
                let operation = match operator {
                    "and" => And,
                    "or" => Or,
                    _ => Not,
                };
                let values = self.all_as(at, values, Type::Bool)?;
                Ok(self.graph.add(operation, &values, Type::Bool))
            }
            ("-", 1) => {
                let (a, _, kind) = self.alike(at, a, a)?;
                Ok(match (kind, self.graph.constant(a)) {
                    (Type::Real, Some(constant)) => self.graph.real(-constant),
                    (Type::Real, None) => self.graph.add(Neg, &[a], kind),
                    _ => {
                        let zero = self.graph.whole(0);
                        self.arithmetic(at, "-", zero, a)?
                    }
                })
            }
            ("+" | "-" | "*" | "/", _) => self.unless_left_out(at, operator, a, b),
            ("&", _) => self.on_integers(at, BitAnd, a, b),
            ("|", _) => self.on_integers(at, BitOr, a, b),
            ("<<", _) => self.on_integers(at, ShiftLeft, a, b),
            (">>", _) => self.on_integers(at, ShiftRight, a, b),
            ("//" | "%", _) => {
                let operation = if operator == "%" { Rem } else { Div };
                if values.iter().any(|&it| self.graph.kind(it).wraps()) {
                    return self.on_integers(at, operation, a, b);
                }
                let values = self.all_as(at, values, Type::Whole)?;
                Ok(self.graph.add(operation, &values, Type::Whole))
            }
            _ if self.graph.kind(a) == Type::Bool && self.graph.kind(b) != Type::Bool => {
                mistake(at, "comparisons do not chain\nhelp: write `a < x and x < b`")
            }
            _ => {
                let (a, b, kind) = self.alike(at, a, b)?;
                let (operation, [a, b]) = match operator {
                    "<" => (Less, [a, b]),
                    ">" => (Less, [b, a]),
                    "<=" => (AtMost, [a, b]),
                    ">=" => (AtMost, [b, a]),
                    _ => (Equal, [a, b]),
                };
                let holds = match kind.wraps() {
                    true => self.on_integers(at, operation, a, b)?,
                    false => self.graph.add(operation, &[a, b], Type::Bool),
                };
                Ok(if operator == "!=" { self.graph.add(Not, &[holds], Type::Bool) } else { holds })
            }
        }
    }

    /// An optional input that was left out takes its operator with it, as `bias` does in `y + bias`.
    fn unless_left_out(&mut self, at: usize, operator: &str, a: Id, b: Id) -> Parsed<Id> {
        let sides = [(b, a), (a, b)].into_iter().take(if "+*".contains(operator) { 2 } else { 1 });
        for (optional, other) in sides {
            let operation = self.graph.nodes[self.graph.halves(optional)[0]].operation;
            if operation == LEFT_OUT {
                return Ok(other);
            }
            if let Load(input) = operation
                && let Some(is_given) = self.is_given(input)
            {
                let result = self.arithmetic(at, operator, a, b)?;
                return self.select(at, is_given, result, other);
            }
        }
        self.arithmetic(at, operator, a, b)
    }

    /// Constants are combined in f64 and rounded once, as Python and C would.
    pub(super) fn arithmetic(&mut self, at: usize, operator: &str, a: Id, b: Id) -> Parsed<Id> {
        let (operation, fold): (_, fn(f64, f64) -> f64) = match operator {
            "+" => (Add, |a, b| a + b),
            "-" => (Sub, |a, b| a - b),
            "*" => (Mul, |a, b| a * b),
            _ => (Div, |a, b| a / b),
        };
        let b = if operation == Div { self.converted(at, b, Type::Real)? } else { b };
        let (a, b, kind) = self.alike(at, a, b)?;
        match self.graph.constant(a).zip(self.graph.constant(b)) {
            _ if kind.wraps() => self.on_integers(at, operation, a, b),
            Some((a, b)) => self.number(at, fold(a, b), kind == Type::Whole),
            None => Ok(self.graph.add(operation, &[a, b], kind)),
        }
    }

    pub(super) fn select(&mut self, at: usize, condition: Id, a: Id, b: Id) -> Parsed<Id> {
        let condition = self.converted(at, condition, Type::Bool)?;
        let (a, b, kind) = self.alike(at, a, b)?;
        if kind.wraps() {
            return Ok(self.select_words(condition, a, b));
        }
        Ok(if a == b { a } else { self.graph.add(Select, &[condition, a, b], kind) })
    }
}
