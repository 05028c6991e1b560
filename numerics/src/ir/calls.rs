//! Calls of functions, reductions and other ops.

use std::collections::{BTreeSet, HashMap};

use congruence_schema::{Dtype, UnknownName};

use super::Operation::*;
use super::lower::{Callee, Local, Lowering};
use super::operators::LEFT_OUT;
use super::syntax::{Expression, FormulaError, Parsed, Statement, Term, mistake, statements};
use super::{Function, Id, Reduction, Type, library};

/// The highest whole power that is written out as products.
const MAX_PRODUCT: f64 = 16.0;

const REDUCTIONS: [&str; 5] = ["sum", "mean", "max", "min", "first"];
const PRIMITIVES: [&str; 7] = ["abs", "sqrt", "pow", "where", "isnan", "exists", "whole"];

/// Functions and reductions of integers. A user's op of such a name hides it.
const OF_INTEGERS: [&str; 8] =
    ["count", "least", "int32", "uint32", "int64", "uint64", "xor", "choose"];

impl Lowering<'_> {
    pub(super) fn call(&mut self, at: usize, name: &str, arguments: &[Expression]) -> Parsed<Id> {
        let is_axis = |it: &Expression| matches!(it.term, Term::Name(name) if self.is_size(name));
        let is_pair = ["max", "min"].contains(&name) && !arguments.iter().skip(1).all(is_axis);
        if REDUCTIONS.contains(&name) && !is_pair && !arguments.is_empty() {
            return self.reduction(at, name, arguments);
        }
        if let ("polynomial", true, [x, Expression { term: Term::Name(list), .. }]) =
            (name, self.in_library, arguments)
        {
            let coefficients =
                library::constant(list).expect("the library names its own constants");
            return self.expression(x).and_then(|x| self.polynomial(at, x, coefficients));
        }
        let may_be_op = !self.in_library && !is_built_in_function(name);
        // The library's form of such a function carries a tighter bound than the op's.
        let is_in_library = library::formula(name, false).is_some();
        let is_it = |op: &&Callee| op.name == name && !(op.is_built_in && is_in_library);
        if let Some(op) = self.interface.ops.iter().filter(|_| may_be_op).find(is_it) {
            return self.op(at, op, arguments);
        }
        if ["count", "least"].contains(&name) && !arguments.is_empty() {
            return self.reduction(at, name, arguments);
        }
        let values = self.all(arguments)?;
        self.function(at, name, &values)
    }

    fn function(&mut self, at: usize, name: &str, values: &[Id]) -> Parsed<Id> {
        if let Some(value) = self.primitive(at, name, values)? {
            return Ok(value);
        }
        let function = Function::named(name);
        let (parameters, body) = match (function, library::formula(name, self.in_library)) {
            (Some(function), _) => (function.parameters(), function.formula(self.expansion)),
            (None, Some((parameters, body))) => (parameters, Some(body)),
            (None, None) => return self.unknown_function(at, name, values.len()),
        };
        if parameters.len() != values.len() {
            return mistake(at, format!("{name} takes ({})", parameters.join(", ")));
        }
        let values =
            if function.is_some() { self.all_as(at, values, Type::Real)? } else { values.to_vec() };
        match (function, &values[..], body) {
            (Some(function), &[x], _) if let Some(x) = self.graph.constant(x) => {
                self.number(at, function.value(x, x), false)
            }
            (Some(function), _, None) => Ok(self.graph.add(Call(function), &values, Type::Real)),
            _ => {
                let arguments = parameters.into_iter().zip(values);
                self.inline(at, name, arguments, body.unwrap_or_default(), true)
            }
        }
    }

    fn unknown_function(&self, at: usize, name: &str, count: usize) -> Parsed<Id> {
        let own = PRIMITIVES.into_iter().chain(REDUCTIONS).chain(OF_INTEGERS);
        if own.clone().any(|it| it == name) {
            let plural = if count == 1 { "" } else { "s" };
            return mistake(at, format!("{name} does not take {count} argument{plural}"));
        }
        let functions = Function::all().iter().map(|it| it.name);
        let ops = self.interface.ops.iter().filter(|op| op.inputs.iter().skip(1).all(|it| it.1));
        let names = functions.chain(own).chain(library::public_names());
        let names = BTreeSet::from_iter(names.chain(ops.map(|op| op.name)));
        mistake(at, UnknownName::new("function", name, names))
    }

    fn primitive(&mut self, at: usize, name: &str, values: &[Id]) -> Parsed<Option<Id>> {
        let on_bits = library::on_bits(name).filter(|_| self.in_library);
        let value = match (name, values) {
            ("abs" | "sqrt" | "isnan", &[x]) => {
                let x = self.converted(at, x, Type::Real)?;
                match (name, self.graph.constant(x)) {
                    ("isnan", _) => self.graph.add(IsNan, &[x], Type::Bool),
                    ("abs", _) => self.graph.add(Abs, &[x], Type::Real),
                    (_, Some(constant)) => self.number(at, constant.sqrt(), false)?,
                    (_, None) => self.graph.add(Sqrt, &[x], Type::Real),
                }
            }
            ("whole", &[x]) => {
                let x = self.converted(at, x, Type::Real)?;
                self.graph.add(Encode(Dtype::Int32), &[x], Type::Whole)
            }
            ("where", &[condition, a, b]) => self.select(at, condition, a, b)?,
            ("max" | "min", &[a, b]) => self.extreme(at, name == "max", a, b)?,
            ("pow", &[base, exponent]) => self.power(at, base, exponent)?,
            ("exists", &[element]) => match &self.graph.nodes[self.graph.halves(element)[0]] {
                node if node.operation == LEFT_OUT => self.graph.add(Whole(0), &[], Type::Bool),
                node @ super::Node { operation: Load(_), .. } => match node.operands.get(1) {
                    Some(&guard) => guard,
                    None => self.graph.add(Whole(1), &[], Type::Bool),
                },
                _ => return mistake(at, "exists takes an element of an input"),
            },
            _ => {
                let Some((operation, kind)) = on_bits else {
                    return self.of_integers(at, name, values);
                };
                let takes =
                    if matches!(operation, Bits | Encode(_)) { Type::Real } else { Type::Whole };
                let values = self.all_as(at, values, takes)?;
                self.graph.add(operation, &values, kind)
            }
        };
        Ok(Some(value))
    }

    fn extreme(&mut self, at: usize, is_max: bool, a: Id, b: Id) -> Parsed<Id> {
        let (a, b, kind) = self.alike(at, a, b)?;
        if kind != Type::Real {
            let rises = self.operator(at, "<", &if is_max { [a, b] } else { [b, a] })?;
            return self.select(at, rises, b, a);
        }
        let [a, b] = [self.negated_unless(is_max, at, a)?, self.negated_unless(is_max, at, b)?];
        let larger = self.graph.add(Max, &[a, b], kind);
        self.negated_unless(is_max, at, larger)
    }

    /// A minimum is the negated maximum of the negated values.
    fn negated_unless(&mut self, is_max: bool, at: usize, x: Id) -> Parsed<Id> {
        if is_max { Ok(x) } else { self.operator(at, "-", &[x]) }
    }

    fn power(&mut self, at: usize, base: Id, exponent: Id) -> Parsed<Id> {
        let base = self.converted(at, base, Type::Real)?;
        match (self.graph.constant(base), self.graph.constant(exponent)) {
            (Some(base), Some(exponent)) => self.number(at, libm::pow(base, exponent), false),
            (_, Some(0.0)) => Ok(self.graph.real(1.0)),
            (_, Some(0.5)) => self.function(at, "sqrt", &[base]),
            (_, Some(power)) if power < 0.0 && (power == -0.5 || power.fract() == 0.0) => {
                let (one, exponent) = (self.graph.real(1.0), self.graph.real(-power));
                let divisor = self.power(at, base, exponent)?;
                self.arithmetic(at, "/", one, divisor)
            }
            (_, Some(power)) if power.fract() == 0.0 && power <= MAX_PRODUCT => (1..power as usize)
                .try_fold(base, |product, _| self.arithmetic(at, "*", product, base)),
            (_, Some(power)) if power.fract() == 0.0 => {
                mistake(at, format!("a whole power is at most {MAX_PRODUCT}"))
            }
            _ => self.function(at, "power", &[base, exponent]),
        }
    }

    /// Horner's rule, from the highest coefficient.
    fn polynomial(&mut self, at: usize, x: Id, coefficients: &[f32]) -> Parsed<Id> {
        let constants =
            Vec::from_iter(coefficients.iter().rev().map(|&it| self.graph.real(it.into())));
        constants[1..].iter().try_fold(constants[0], |sum, &coefficient| {
            let product = self.arithmetic(at, "*", sum, x)?;
            self.arithmetic(at, "+", product, coefficient)
        })
    }

    fn reduction(&mut self, at: usize, name: &str, arguments: &[Expression]) -> Parsed<Id> {
        let mut axes = Vec::new();
        for argument in &arguments[1..] {
            let Term::Name(axis) = argument.term else {
                let problem = format!("{name} takes the names of axes, as in `{name}(x, cols)`");
                let help = "with none it runs along the last axis";
                return mistake(argument.at, format!("{problem}\nhelp: {help}"));
            };
            let axis = self.plain_axis((argument.at, axis))?;
            axes.extend((!axes.contains(&axis)).then_some(axis));
        }
        if axes.is_empty() {
            axes.push(self.last_axis(at)?);
        }
        let kind = match name {
            "first" | "count" => Type::Bool,
            "least" => Type::Whole,
            _ => Type::Real,
        };
        let term = self.typed(&arguments[0], kind)?;
        let is_idle = |&&axis: &&usize| self.graph.depends[term] >> axis & 1 == 0;
        if let Some(&axis) = axes.iter().find(is_idle) {
            let axis = &self.graph.dimensions[axis].name;
            let problem = format!("what this {name} reduces is the same all along {axis}");
            return mistake(at, format!("{problem}\nhelp: name its axis, as in `{name}(x, cols)`"));
        }
        let lengths = Vec::from_iter(axes.iter().map(|&axis| self.graph.length(axis).0));
        match (name, &axes[..]) {
            ("first", &[axis]) => {
                let position = self.position(axis);
                let found = self.select(at, term, position, lengths[0])?;
                Ok(self.graph.reduce(Reduction::Least, found, axes))
            }
            ("first", _) => mistake(at, "first runs along one axis"),
            ("least", _) => Ok(self.graph.reduce(Reduction::Least, term, axes)),
            ("count", _) => {
                let term = self.converted(at, term, Type::Whole)?;
                Ok(self.graph.reduce(Reduction::Tally, term, axes))
            }
            ("max" | "min", _) => {
                let term = self.negated_unless(name == "max", at, term)?;
                let largest = self.graph.reduce(Reduction::Max, term, axes);
                self.negated_unless(name == "max", at, largest)
            }
            ("sum", _) => Ok(self.graph.reduce(Reduction::Sum, term, axes)),
            _ => {
                let sum = self.graph.reduce(Reduction::Sum, term, axes);
                let count =
                    lengths[1..].iter().fold(lengths[0], |a, &b| self.graph.on_wholes(Mul, a, b));
                let count = self.graph.add(Count, &[count], Type::Real);
                self.arithmetic(at, "/", sum, count)
            }
        }
    }

    /// Another op's formula, on these arguments: first its inputs, then its attributes.
    fn op(&mut self, at: usize, op: &Callee, arguments: &[Expression]) -> Parsed<Id> {
        let required = op.inputs.iter().filter(|input| !input.1).map(|input| input.0);
        let optional = op.inputs.iter().filter(|input| input.1).map(|input| input.0);
        let names =
            Vec::from_iter(required.chain(optional).chain(op.attributes.iter().map(|it| it.0)));
        let usage = |at| mistake(at, format!("{} takes ({})", op.name, names.join(", ")));
        let mut given = HashMap::new();
        for (place, argument) in arguments.iter().enumerate() {
            let (name, value) = match argument.term {
                Term::Keyword(key) => (names.iter().find(|it| **it == key), &argument.operands[0]),
                _ => (names.get(place), argument),
            };
            let Some(&name) = name.filter(|name| !given.contains_key(**name)) else {
                return usage(argument.at);
            };
            given.insert(name, self.expression(value)?);
        }
        let mut bound = Vec::new();
        for &name in &names {
            let default = op.attributes.iter().find(|it| it.0 == name).and_then(|it| it.1);
            bound.push(match (given.get(name), default) {
                (Some(&value), _) => (name, value),
                (None, Some(default)) => (name, self.graph.real(default)),
                _ if op.inputs.contains(&(name, true)) => {
                    (name, self.graph.add(LEFT_OUT, &[], Type::Real))
                }
                _ => return usage(at),
            });
        }
        self.inline(at, op.name, bound, op.formula, false)
    }

    /// The value of a body of named values and a result. A mistake in it is shown at the call.
    pub(super) fn inline<'n>(
        &mut self,
        at: usize,
        name: &str,
        arguments: impl IntoIterator<Item = (&'n str, Id)>,
        body: &str,
        in_library: bool,
    ) -> Parsed<Id> {
        let arguments = Vec::from_iter(arguments);
        let key = (name.to_owned(), Vec::from_iter(arguments.iter().map(|it| it.1)));
        if let Some(&value) = self.calls.get(&key) {
            return Ok(value);
        }
        let locals =
            arguments.into_iter().map(|(name, value)| (name.to_owned(), Local::Value(value)));
        let inner = (locals.collect(), true, in_library);
        let outer = (std::mem::take(&mut self.locals), self.is_called, self.in_library);
        (self.locals, self.is_called, self.in_library) = inner;
        let value = statements(body).and_then(|body| self.result_of(&body));
        (self.locals, self.is_called, self.in_library) = outer;
        let value = value.or_else(|FormulaError { problem, .. }| {
            if problem.starts_with("it ") || self.is_called || in_library {
                return mistake(at, problem);
            }
            let why = "only an op whose formula needs no sizes, indices or loops can be called";
            mistake(at, format!("{name} cannot be called here\nhelp: {why}"))
        })?;
        self.calls.insert(key, value);
        Ok(value)
    }

    fn result_of(&mut self, body: &[Statement]) -> Parsed<Id> {
        match body {
            [Statement::Result(result) | Statement::Assign(_, result)] => self.expression(result),
            [named @ Statement::Assign(..), rest @ ..] => {
                self.statement(named).and_then(|()| self.result_of(rest))
            }
            _ => mistake(0, "this is no plain formula"),
        }
    }
}

/// Whether formulas have a function of this name, whatever ops there are.
pub(crate) fn is_built_in_function(name: &str) -> bool {
    PRIMITIVES.contains(&name) || REDUCTIONS.contains(&name) || Function::named(name).is_some()
}
