//! A kernel's steps, as statements of WGSL or CUDA.

use congruence_numerics::ir::{
    Id, Kernel, Node, Operation, Parameter, Reduction, Step, Type, dtype_code,
};

use super::Language::{self, Cuda, Wgsl};
use super::tensors::Buffer;

/// How many positions of an axis one thread keeps variables for.
pub(super) const TILE: usize = 16;

pub(super) struct Statements<'a> {
    kernel: &'a Kernel,
    language: Language,
    /// Those of every pass.
    parameters: &'a [Parameter],
    inputs: &'a [Buffer],
    outputs: &'a [Buffer],
    text: String,
    depth: usize,
}

/// Every name from a formula gets a prefix, so that none is a keyword or hides one of the prelude's.
pub(super) fn parameter_name(all: &[Parameter], parameter: &Parameter) -> String {
    let at = all.iter().take_while(|it| *it != parameter).count();
    let prefix = if parameter.kind == Type::Real { "r" } else { "n" };
    match parameter.text.chars().all(is_letter) {
        true => format!("{prefix}_{}", parameter.text),
        false => format!("{prefix}{at}"),
    }
}

fn zero(kind: Type) -> &'static str {
    match kind {
        Type::Real => "real(0.0f)",
        Type::Whole => "0",
        _ => "0u",
    }
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Statements<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        language: Language,
        parameters: &'a [Parameter],
        inputs: &'a [Buffer],
        outputs: &'a [Buffer],
    ) -> Self {
        Self { kernel, language, parameters, inputs, outputs, text: String::new(), depth: 0 }
    }

    /// The steps, within so many more braces than a function's.
    pub(super) fn body(mut self, depth: usize) -> String {
        self.depth = depth;
        self.block(&self.kernel.steps);
        self.text
    }

    /// The body of a function, whose result is its last value.
    pub(super) fn returning(self) -> String {
        let result = self.value(self.kernel.values.len() - 1);
        format!("{}    return {result};\n", self.body(0))
    }

    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth));
    }

    fn block(&mut self, steps: &[Step]) {
        self.depth += 1;
        steps.iter().for_each(|step| self.step(step));
        self.depth -= 1;
    }

    fn braced(&mut self, head: &str, body: &[Step]) {
        self.line(&format!("{head} {{"));
        self.block(body);
        self.line("}");
    }

    fn step(&mut self, step: &Step) {
        let line = match *step {
            Step::Let(value) if self.leaf(value).is_some() => return,
            Step::Let(value) => {
                let (name, node) = (self.value(value), &self.kernel.values[value]);
                let expression = self.expression(node);
                match self.language {
                    Wgsl => format!("let {name} = {expression};"),
                    Cuda => format!("const {} = {expression};", self.declaration(&name, node.kind)),
                }
            }
            Step::Reduce { value, ref body } => {
                let Node { operation, kind, .. } = self.kernel.values[value];
                let is_least = operation == Operation::Reduce(Reduction::Least);
                let start = if is_least { "2147483647" } else { zero(kind) };
                self.line(&format!("{} = {start};", self.declaration(&self.value(value), kind)));
                return body.iter().for_each(|step| self.step(step));
            }
            Step::Accumulate { value, term, ref counters } => {
                let (total, term) = (self.value(value), self.value(term));
                let next = match self.kernel.values[value].operation {
                    Operation::Reduce(Reduction::Sum) => {
                        self.binary(Type::Real, "add", "+", &total, &term)
                    }
                    Operation::Reduce(Reduction::Max) => {
                        let counters = Vec::from_iter(counters.iter().map(|&it| self.value(it)));
                        let is_first = format!("({}) == 0", counters.join(" | "));
                        self.select(&is_first, &term, &format!("f_max({total}, {term})"))
                    }
                    Operation::Reduce(Reduction::Tally) => format!("{total} + {term}"),
                    _ => format!("min({total}, {term})"),
                };
                format!("{total} = {next};")
            }
            Step::For { counter, length, ref body, .. } => {
                let (counter, length) = (self.value(counter), self.value(length));
                let start = self.declaration(&counter, Type::Whole);
                let head = format!("for ({start} = 0; {counter} < {length}; {counter}++)");
                return self.braced(&head, body);
            }
            Step::If { condition, ref body } => {
                return self.braced(&format!("if ({})", self.value(condition)), body);
            }
            Step::Declare(at) => {
                let (name, variable) = (self.variable(at, None), &self.kernel.variables[at]);
                match (variable.is_tiled, self.language) {
                    (true, Wgsl) => {
                        format!("var {name}: array<{}, {TILE}>;", Wgsl.type_name(variable.kind))
                    }
                    (true, Cuda) => format!("{}[{TILE}];", self.declaration(&name, variable.kind)),
                    (false, _) => format!("{};", self.declaration(&name, variable.kind)),
                }
            }
            Step::Assign { variable, place, value } => {
                format!("{} = {};", self.variable(variable, place), self.value(value))
            }
            Step::Store { output, offset, value } => {
                self.outputs[output].store(self.language, &self.value(offset), &self.value(value))
            }
        };
        self.line(&line);
    }

    fn declaration(&self, name: &str, kind: Type) -> String {
        match self.language {
            Wgsl => format!("var {name}: {}", Wgsl.type_name(kind)),
            Cuda => format!("{} {name}", Cuda.type_name(kind)),
        }
    }

    fn variable(&self, at: usize, place: Option<Id>) -> String {
        let place = place.map(|place| format!("[{}]", self.value(place)));
        format!("s{at}_{}{}", self.kernel.variables[at].name, place.unwrap_or_default())
    }

    /// How the text refers to a value.
    fn value(&self, id: Id) -> String {
        let name = self.kernel.names[id].as_ref().filter(|name| name.chars().all(is_letter));
        self.leaf(id)
            .unwrap_or_else(|| name.map_or(format!("v{id}"), |name| format!("v{id}_{name}")))
    }

    /// A value that is written out wherever it is used.
    fn leaf(&self, id: Id) -> Option<String> {
        let Node { operation, kind, .. } = self.kernel.values[id];
        Some(match operation {
            Operation::Real(bits) => match f64::from_bits(bits) as f32 {
                // A compiler may flush or refuse any other literal.
                x if x.is_normal() || x.to_bits() == 0 => format!("real({x:?}f)"),
                x if x.is_nan() => "from_bits(0x7fc00000u)".to_owned(),
                x => format!("from_bits({:#010x}u)", x.to_bits()),
            },
            Operation::Whole(value) if kind == Type::Bool => (value != 0).to_string(),
            Operation::Whole(value) if kind == Type::Word => format!("{value:#x}u"),
            // Neither language has a literal for the least.
            Operation::Whole(i32::MIN) => "(-2147483647 - 1)".to_owned(),
            Operation::Whole(value) if value < 0 => format!("({value})"),
            Operation::Whole(value) => value.to_string(),
            Operation::Parameter(at) => {
                let name = parameter_name(self.parameters, &self.kernel.parameters[at]);
                match (self.language, self.outputs, kind) {
                    (Wgsl, [_, ..], _) => format!("p.{name}"),
                    (Cuda, [_, ..], Type::Real) => format!("real({name})"),
                    _ => name,
                }
            }
            Operation::Thread => "id".to_owned(),
            Operation::Tile => TILE.to_string(),
            _ => return None,
        })
    }

    /// WGSL has no operators on a `Real`, and calls the prelude's function.
    fn binary(&self, kind: Type, function: &str, operator: &str, a: &str, b: &str) -> String {
        match (self.language, kind) {
            (Wgsl, Type::Real) => format!("f_{function}({a}, {b})"),
            _ => format!("{a} {operator} {b}"),
        }
    }

    /// How far to shift. C leaves a shift past 31 undefined, and WGSL takes only an unsigned one.
    fn places(&self, id: Id) -> String {
        match (self.kernel.values[id].operation, self.language) {
            (Operation::Whole(0..32), _) => self.value(id),
            (_, Wgsl) => format!("u32({} & 31)", self.value(id)),
            (_, Cuda) => format!("({} & 31)", self.value(id)),
        }
    }

    fn select(&self, condition: &str, a: &str, b: &str) -> String {
        match self.language {
            Wgsl => format!("select({b}, {a}, {condition})"),
            Cuda => format!("{condition} ? {a} : {b}"),
        }
    }

    fn load(&self, input: usize, offset: &str, guard: Option<&str>) -> String {
        let tensor = &self.inputs[input];
        let element = match (self.language, guard) {
            // WGSL evaluates both sides of a select.
            (Wgsl, Some(guard)) => tensor.load(Wgsl, &format!("select(0, {offset}, {guard})")),
            _ => tensor.load(self.language, offset),
        };
        guard.map_or(element.clone(), |guard| self.select(guard, &element, zero(tensor.kind)))
    }

    fn expression(&self, Node { operation, operands, .. }: &Node) -> String {
        use Operation::*;
        let values = Vec::from_iter(operands.iter().map(|&operand| self.value(operand)));
        let [a, b, c] = [0, 1, 2].map(|at| values.get(at).map_or("", String::as_str));
        let kind = operands.first().map_or(Type::Whole, |&first| self.kernel.values[first].kind);
        let is_infinite = |&id: &Id| matches!(self.kernel.values[id].operation, Real(bits) if f64::from_bits(bits).is_infinite());
        let is_real_literal = |&id: &Id| matches!(self.kernel.values[id].operation, Real(_));
        let binary = |function, operator| self.binary(kind, function, operator, a, b);
        match *operation {
            Load(input) => self.load(input, a, values.get(1).map(String::as_str)),
            Read(variable, _) => self.variable(variable, operands.first().copied()),
            Call(function) => format!("f_{}({})", function.name, values.join(", ")),
            Add => binary("add", "+"),
            Sub => binary("sub", "-"),
            Mul => binary("mul", "*"),
            Div if kind == Type::Real => binary("div", "/"),
            Div if kind == Type::Word => {
                self.select(&format!("{b} > 0u"), &format!("{a} / max({b}, 1u)"), "0u")
            }
            Rem if kind == Type::Word => format!("{a} % max({b}, 1u)"),
            Div => format!("quotient({a}, {b})"),
            Rem => format!("rest({a}, {b})"),
            Less => binary("less", "<"),
            AtMost => binary("at_most", "<="),
            // With fast math a compiler assumes that no float is infinite.
            Equal if operands.iter().any(is_infinite) => format!("bits_of({a}) == bits_of({b})"),
            Equal => binary("equal", "=="),
            Neg => format!("f_neg({a})"),
            Abs => format!("f_abs({a})"),
            Sqrt => format!("f_sqrt({a})"),
            Max => format!("f_max({a}, {b})"),
            IsNan => format!("is_nan({a})"),
            Inside => format!("({a} >= 0) & ({a} < {b})"),
            And | BitAnd => format!("{a} & {b}"),
            Or | BitOr => format!("{a} | {b}"),
            BitXor => format!("{a} ^ {b}"),
            Cast => {
                let to = if kind == Type::Word { Type::Whole } else { Type::Word };
                let cast = if self.language == Wgsl { "bitcast" } else { "static_cast" };
                format!("{cast}<{}>({a})", self.language.type_name(to))
            }
            Not => format!("!{a}"),
            Select if self.language == Wgsl && operands[1..].iter().all(is_real_literal) => {
                format!("f_choose({a}, {b}, {c})")
            }
            Select => self.select(a, b, c),
            ToReal | Count => format!("from_whole({a})"),
            Bits => format!("bits_of({a})"),
            FromBits => format!("with_bits({a})"),
            ShiftLeft => format!("{a} << {}", self.places(operands[1])),
            ShiftRight => format!("{a} >> {}", self.places(operands[1])),
            Decode(dtype) if self.language == Wgsl => {
                format!("decoded({}, u32({a}))", dtype_code(dtype))
            }
            Decode(dtype) => format!("decoded({}, {a})", dtype_code(dtype)),
            Encode(dtype) if self.language == Wgsl => {
                format!("bitcast<i32>(encoded({}, {a}))", dtype_code(dtype))
            }
            Encode(dtype) => format!("encoded({}, {a})", dtype_code(dtype)),
            ExpTable => format!("real(EXP_TABLE[{a}])"),
            Real(_) | Whole(_) | Parameter(_) | Thread | Tile | Position(_) | Reduce(_) | Pair => {
                unreachable!("{operation:?} has no expression")
            }
        }
    }
}
