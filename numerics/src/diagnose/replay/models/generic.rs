//! Any op, by interpreting its formula in a machine's arithmetic.

use std::ops::Range;

use itertools::Itertools;

use super::{Machine, Model, Modelled, Staged, Step, Traits, Variant, larger};
use crate::Call;
use crate::diagnose::causes::{Fusion, Tail, tail};
use crate::diagnose::replay::Operand;
use crate::ir::{
    Arguments, Arithmetic, Expansion, Function, Interpreter, Kernel, Operation, Reduction, Single,
    TensorSpec, each, each_pair,
};

/// What it costs to start the interpreter, in operations.
const OVERHEAD: usize = 1_024;

/// The most operations of a formula whose result has a faster way.
const MOST_SEARCHED: usize = 1 << 26;

/// The most attributes and constants that are solved for.
const MOST_ADJUSTABLE: usize = 8;

struct Generic<'a> {
    /// The op's formula and then each look-alike, as written and in textbook form.
    formulas: Vec<[Runnable<'a>; 2]>,
    /// Only the last pass is replayed, on what the reference's earlier ones give.
    scratch: Vec<Vec<Value>>,
    output: usize,
}

struct Runnable<'a> {
    kernel: &'static Kernel,
    arguments: Arguments<'a>,
    /// How many of its threads make one unit.
    threads: usize,
}

/// Unless the op has no formula, or its threads' outputs are interleaved.
pub(super) fn of(call: &Call) -> Option<Modelled<'_>> {
    let (entry, pass) = (call.op().formula().map(|_| call.entry)?, call.pass_of(call.output));
    let kernels = [Expansion::None, Expansion::Textbook].map(|it| &entry.passes(it)[pass]);
    let units = call.output_len() / call.coupled();
    // Such a formula searches, or sums where kernels take an FFT, at a cost that grows faster than the tensors.
    let is_slow = entry.definition.direct.is_some() || call.judged_by_norm().is_some();
    (!is_slow || call.interpreted_work() <= MOST_SEARCHED).then_some(())?;
    let runnable = |kernel: &'static Kernel| {
        let arguments = call.arguments(kernel);
        let threads = kernel.threads(&arguments.sizes);
        let fits = kernel.is_contiguous && threads.is_multiple_of(units);
        fits.then_some(Runnable { kernel, arguments, threads: threads / units })
    };
    let both =
        |[written, textbook]: [&'static Kernel; 2]| Some([runnable(written)?, runnable(textbook)?]);
    let (mut formulas, mut variants) = (vec![both(kernels)?], Vec::new());
    for (does, passes) in entry.look_alikes().iter().filter(|_| !entry.is_in_passes()) {
        let Some(formula) = both(passes.each_ref().map(|it| &it[0])) else { continue };
        variants.push(Variant::Listed(formulas.len(), does));
        formulas.push(formula);
    }

    let [written, textbook] = kernels;
    let sums = written.has(|it| it == Operation::Reduce(Reduction::Sum));
    let loops = written.loops(&formulas[0][0].arguments.sizes);
    let terms = loops.iter().filter(|_| sums).map(|it| it.turns).max().unwrap_or(0);
    let traits = Traits {
        unit: call.coupled(),
        terms,
        run: terms,
        work: OVERHEAD + 8 * (call.formula_work() / units),
        sums,
        rounds: written.rounds(),
        fuses: textbook.has_real(|it| it == Operation::Mul),
        divides: textbook.has_real(|it| it == Operation::Div),
        functions: textbook.has(|it| matches!(it, Operation::Call(_))),
        variants,
        adjustable: adjustable(call, written),
        ..Traits::SINGLE
    };
    let widened = |(values, spec): (Vec<f32>, &TensorSpec)| match spec.element.is_whole() {
        true => each(&values, |x| Replay::holding(Single::held(x))),
        false => each(&values, |x| Value::from(f64::from(x))),
    };
    let scratch = call.scratch().into_iter().zip(&entry.scratch).map(widened).collect();
    let output = if entry.is_in_passes() { 0 } else { call.output };
    Some((Box::new(Generic { formulas, scratch, output }), traits))
}

fn adjustable(call: &Call, kernel: &'static Kernel) -> Vec<Variant> {
    let reals = kernel.values.iter().filter(|node| node.kind == crate::ir::Type::Real);
    let variant = |operation| match operation {
        Operation::Parameter(at) => {
            let name = &kernel.parameters[at].text;
            Some(Variant::Attribute(name, call.wide_real(name)))
        }
        Operation::Real(bits) => {
            Some(f64::from_bits(bits)).filter(|x| x.is_normal()).map(|x| Variant::Constant(x, x))
        }
        _ => None,
    };
    reals.map(|node| node.operation).unique().filter_map(variant).take(MOST_ADJUSTABLE).collect()
}

impl Model for Generic<'_> {
    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>) {
        let mut whole = Vec::new();
        self.run(m, staged.unit..staged.unit + 1, &mut Staged::default(), &mut whole);
        out.extend(&whole[span]);
    }

    fn run(&self, m: &Machine, units: Range<usize>, _: &mut Staged, out: &mut Vec<f64>) {
        let formula = if let Some(Variant::Listed(at, _)) = m.settings.variant { at } else { 0 };
        let Runnable { kernel, arguments, threads } =
            &self.formulas[formula][usize::from(!m.has_reference_functions())];
        let inputs = m.call.entry.inputs.iter().map(|input| m.optional(input.name)).collect();
        let (unit, threads) = (m.traits.unit, units.start * threads..units.end * threads);
        let mut values = vec![Value::from(0.0); units.len() * unit];
        let part = (&mut values[..], units.start * unit);
        Interpreter::run(
            kernel,
            arguments,
            (&Replay { m, inputs }, &self.scratch),
            self.output,
            threads,
            part,
        );
        out.extend(values.into_iter().map(|it| it.value));
    }
}

#[derive(Clone, Copy)]
struct Value {
    value: f64,
    /// If it is a product, what a fused step would take in its place.
    factors: Option<(f64, f64)>,
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self { value, factors: None }
    }
}

impl std::ops::Neg for Value {
    type Output = Self;

    fn neg(self) -> Self {
        Self { value: -self.value, factors: self.factors.map(|(a, b)| (-a, b)) }
    }
}

struct Replay<'a> {
    m: &'a Machine<'a>,
    inputs: Vec<Option<Operand<'a>>>,
}

impl Replay<'_> {
    fn result(&self, x: f64) -> Value {
        self.m.stored(Step::Main, x).into()
    }

    /// The machine's tail, if it applies to a sum of this length.
    fn tail(&self, len: usize) -> Option<Tail> {
        self.m.settings.tail.filter(|_| len == self.m.traits.terms)
    }

    fn add(&self, a: Value, b: Value) -> Value {
        let (first, second) =
            if self.m.settings.fused == Some(Fusion::Second) { (b, a) } else { (a, b) };
        self.result(match (first.factors, second.factors) {
            (Some((x, y)), _) => self.m.mul_add(x, y, second.value),
            (_, Some((x, y))) => self.m.mul_add(x, y, first.value),
            _ => self.m.add(a.value, b.value),
        })
    }

    fn function(&self, function: &Function, x: f64, y: f64) -> f64 {
        let m = self.m;
        match function.name {
            "exp" => m.exp(x),
            "log" => m.log(x),
            _ if m.has_reference_functions() => {
                m.fit((function.reference)(&[x as f32], &[y as f32])[0].into())
            }
            "tanh" => m.tanh(x),
            "expm1" => m.expm1(x),
            "log1p" => m.log1p(x),
            "erf" => m.erf(x),
            "sin" => m.sin_cos(x).0,
            "cos" => m.sin_cos(x).1,
            _ => m.fit(function.value(x, y)),
        }
    }
}

impl Arithmetic for Replay<'_> {
    type Real = Value;
    type Sum = Vec<Value>;

    fn constant(&self, x: f64) -> Value {
        match self.m.settings.variant {
            Some(Variant::Constant(right, other)) if right == x => self.m.constant(other).into(),
            _ => self.m.constant(x).into(),
        }
    }

    fn attribute(&self, name: &str) -> Value {
        let value = match self.m.settings.variant {
            Some(Variant::Attribute(changed, other)) if changed == name => other,
            _ => self.m.call.wide_real(name),
        };
        self.m.attribute(value).into()
    }

    fn count(&self, count: i32) -> Value {
        tail::count(self.tail(count as usize), count as usize).into()
    }

    fn load(&self, input: usize, offsets: &[i32]) -> Vec<Value> {
        let input = self.inputs[input].as_ref();
        each(offsets, |at| {
            input.zip(usize::try_from(at).ok()).map_or(0.0, |(input, at)| input.at(at)).into()
        })
    }

    fn unary(&self, operation: Operation, x: &[Value]) -> Vec<Value> {
        each(x, |x| match operation {
            Operation::Neg => -x,
            Operation::Abs => x.value.abs().into(),
            _ => self.result(self.m.sqrt(x.value)),
        })
    }

    fn binary(&self, operation: Operation, a: &[Value], b: &[Value]) -> Vec<Value> {
        each_pair(a, b, |a, b| match operation {
            Operation::Add => self.add(a, b),
            Operation::Sub => self.add(a, -b),
            Operation::Mul => {
                let (a, b, product) = (a.value, b.value, self.m.mul(a.value, b.value));
                let stored = self.result(product);
                Value { factors: (stored.value == product).then_some((a, b)), ..stored }
            }
            Operation::Div => self.result(self.m.div(a.value, b.value)),
            _ => larger(a.value, b.value).into(),
        })
    }

    fn call(&self, function: &Function, x: &[Value], y: &[Value]) -> Vec<Value> {
        each_pair(x, y, |x, y| self.result(self.function(function, x.value, y.value)))
    }

    fn add_to(&self, sum: &mut Vec<Value>, term: Value) {
        sum.push(term);
    }

    fn total(&self, terms: Vec<Value>) -> Value {
        let places = tail::places(self.tail(terms.len()), terms.len());
        let taken = places.map(|at| at.and_then(|at| terms.get(at)).copied().unwrap_or(0.0.into()));
        let (a, b): (Vec<f64>, Vec<f64>) =
            taken.map(|term| term.factors.unwrap_or((term.value, 1.0))).unzip();
        self.result(self.m.dot(&a, &b, None))
    }

    fn holding(whole: i32) -> Value {
        f64::from(whole).into()
    }

    fn value(x: Value) -> f64 {
        x.value
    }
}
