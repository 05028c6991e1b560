//! Ops that work element by element.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::Range;

use super::super::Operand;
use super::{Formula, Machine, Model, Modelled, Staged, Step, Traits, Variant};
use crate::{Call, Op, math};

pub(super) fn of(call: &Call) -> Modelled<'_> {
    use Variant::*;
    let op = call.op();
    let gates = [Op::GeluErf, Op::GeluTanh, Op::Silu, Op::Mish, Op::Relu, Op::Softplus];
    let others = |family: &[Op]| -> Vec<Variant> {
        family.iter().filter(|&&other| other != op).map(|&other| OtherOp(other)).collect()
    };
    let variants = match op {
        Op::GeluErf | Op::GeluTanh => [others(&gates), vec![QuickGelu]].concat(),
        Op::Silu | Op::Mish | Op::Softplus => [others(&gates), vec![HardSwish]].concat(),
        Op::Relu => [others(&gates), vec![Slope(0.01), Relu6, DropsNan]].concat(),
        Op::Sigmoid | Op::Tanh => {
            [others(&[Op::Sigmoid, Op::Tanh, Op::Silu]), vec![HardSigmoid]].concat()
        }
        Op::LeakyRelu => [0.0, 0.01, 0.02, 0.1, 0.2, 0.3].map(Slope).into(),
        Op::Clamp => vec![DropsNan, DropsNanUpward],
        Op::Exp => vec![BaseTwo],
        Op::Add | Op::Mul => [others(&[Op::Add, Op::Mul]), vec![Subtracts]].concat(),
        Op::Div => [others(&[Op::Mul]), vec![Swapped]].concat(),
        _ => Vec::new(),
    };
    let formulas: &[Formula] = match op {
        Op::Sigmoid | Op::Silu => &[Formula::ExpRatio, Formula::ThroughTanh],
        Op::Tanh | Op::GeluTanh => &[Formula::ExpRatio, Formula::OneMinus, Formula::BothExps],
        Op::Softplus => {
            &[Formula::LogOfOnePlus, Formula::LogOfOnePlusUpToTwenty, Formula::Unguarded]
        }
        Op::Mish => &[Formula::LogOfOnePlus, Formula::Unguarded],
        _ => &[],
    };
    let groupings: &[&str] = match op {
        Op::GeluTanh => &["cubes x before it takes 0.044715 of it", "takes x out of the cubic"],
        Op::GeluErf => &["divides x by √2"],
        _ => &[],
    };
    let functions = matches!(op, Op::Exp | Op::Log | Op::Sigmoid | Op::Tanh)
        || (gates.contains(&op) && op != Op::Relu);
    let traits = Traits {
        work: if functions { 24 } else { 4 },
        rounds: !matches!(op, Op::Abs | Op::Neg | Op::Relu | Op::Clamp),
        fuses: op == Op::GeluTanh,
        divides: matches!(op, Op::Div | Op::Silu),
        functions,
        variants,
        adjustable: Vec::from_iter((op == Op::LeakyRelu).then(|| Slope(call.wide_real("slope")))),
        formulas,
        groupings,
        ..Traits::SINGLE
    };
    (Box::new(Pointwise), traits)
}

struct Pointwise;

impl Model for Pointwise {
    fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
        self.run(m, staged.unit..staged.unit + 1, &mut Staged::default(), out);
    }

    fn run(&self, m: &Machine, units: Range<usize>, _: &mut Staged, out: &mut Vec<f64>) {
        let mut operands = m.call.inputs().map(|(name, _)| m.input(name));
        let (x, y) = (operands.next(), operands.next());
        let read = |operand: &Option<Operand>, at| operand.as_ref().map_or(0.0, |it| it.at(at));
        out.extend(units.map(|at| result(m, read(&x, at), read(&y, at))));
    }
}

fn result(m: &Machine, x: f64, y: f64) -> f64 {
    let attribute = |name| m.attribute(m.call.wide_real(name));
    let leaky = |slope| if x > 0.0 { x } else { m.mul(x, slope) };
    let gate = || m.div(m.add(x, 3.0).clamp(0.0, 6.0), 6.0);
    let op = match m.settings.variant {
        None => m.call.op(),
        Some(Variant::OtherOp(op)) => op,
        Some(Variant::QuickGelu) => return m.mul(x, sigmoid(m, m.mul(m.constant(1.702), x))),
        Some(Variant::HardSigmoid) => return gate(),
        Some(Variant::HardSwish) => return m.mul(x, gate()),
        Some(Variant::Relu6) => return x.clamp(0.0, 6.0),
        Some(Variant::Slope(0.0)) => Op::Relu,
        Some(Variant::Slope(slope)) => return leaky(m.attribute(slope)),
        Some(Variant::BaseTwo) => return m.fit(libm::exp2(x)),
        Some(Variant::Subtracts) => return m.add(x, -y),
        Some(Variant::Swapped) => return m.div(y, x),
        Some(Variant::DropsNan) if m.call.op() == Op::Relu => {
            return if x > 0.0 { x } else { 0.0 };
        }
        Some(Variant::DropsNan) => return x.max(attribute("min")).min(attribute("max")),
        Some(_) => return x.min(attribute("max")).max(attribute("min")),
    };
    let plain = m.has_reference_functions() && m.settings.formula.is_none();
    if op == Op::Silu && m.settings.steps.is_some() {
        return m.mul(x, m.stored(Step::Main, sigmoid(m, x)));
    }
    match (op, reference(op).filter(|_| plain)) {
        (_, Some(function)) => m.fit(function(x as f32).into()),
        (Op::Abs, _) => x.abs(),
        (Op::Neg, _) => -x,
        (Op::Relu, _) if x < 0.0 => 0.0,
        (Op::Relu, _) => x,
        (Op::LeakyRelu, _) => leaky(m.stored(Step::Factors, attribute("slope"))),
        (Op::Clamp, _) => {
            let limit = |name| Some(attribute(name)).filter(|x| x.abs() < f32::MAX.into());
            let x = limit("min").filter(|&min| x < min).unwrap_or(x);
            limit("max").filter(|&max| x > max).unwrap_or(x)
        }
        (Op::Scale, _) => m.mul(x, m.stored(Step::Factors, attribute("factor"))),
        (Op::Add, _) => m.add(x, y),
        (Op::Mul, _) => m.mul(x, y),
        (Op::Div, _) => m.div(x, y),
        (Op::Sqrt, _) => m.sqrt(x),
        (Op::Exp, _) => m.exp(x),
        (Op::Log, _) => m.log(x),
        (Op::Tanh, _) => tanh(m, x),
        (Op::Sigmoid, _) => sigmoid(m, x),
        (Op::Silu, _) if m.settings.formula.is_none() => m.div(x, m.add(1.0, m.exp(-x))),
        (Op::Silu, _) => m.mul(x, sigmoid(m, x)),
        (Op::Softplus, _) => softplus(m, x),
        (Op::Mish, _) => m.mul(x, m.tanh(softplus(m, x))),
        _ => m.mul(m.mul(0.5, x), m.add(1.0, gelu_wave(m, op, x))),
    }
}

/// The reference's own code, where it is not the textbook formula.
fn reference(op: Op) -> Option<fn(f32) -> f32> {
    Some(match op {
        Op::Sigmoid => math::sigmoid,
        Op::Silu => math::silu,
        Op::Mish => math::mish,
        Op::Softplus => math::softplus,
        Op::GeluErf => math::gelu_erf,
        Op::GeluTanh => math::gelu_tanh,
        _ => return None,
    })
}

fn sigmoid(m: &Machine, x: f64) -> f64 {
    match m.settings.formula {
        Some(Formula::ExpRatio) => m.fit(m.exp(x) / m.add(1.0, m.exp(x))),
        Some(Formula::ThroughTanh) => m.mul(0.5, m.add(1.0, m.tanh(m.mul(0.5, x)))),
        _ => m.fit(m.add(1.0, m.exp(-x)).recip()),
    }
}

fn tanh(m: &Machine, x: f64) -> f64 {
    let ratio = |a: f64, b: f64| m.fit(m.add(a, -b) / m.add(a, b));
    match m.settings.formula {
        Some(Formula::ExpRatio) => ratio(m.exp(m.mul(2.0, x)), 1.0),
        Some(Formula::BothExps) => ratio(m.exp(x), m.exp(-x)),
        // An infinite exponential does no harm here, so it is kept from counting as an overflow.
        Some(Formula::OneMinus) if x > 40.0 => 1.0,
        Some(Formula::OneMinus) => m.add(1.0, -m.fit(2.0 / m.add(m.exp(m.mul(2.0, x)), 1.0))),
        _ => m.tanh(x),
    }
}

fn softplus(m: &Machine, x: f64) -> f64 {
    match m.settings.formula {
        None | Some(Formula::LogOfOnePlusUpToTwenty) if x > 20.0 => x,
        Some(Formula::LogOfOnePlus | Formula::LogOfOnePlusUpToTwenty) => {
            m.log(m.add(1.0, m.exp(x)))
        }
        _ => m.log1p(m.exp(x)),
    }
}

/// The erf or the tanh of a gelu, which runs from −1 to 1.
fn gelu_wave(m: &Machine, op: Op, x: f64) -> f64 {
    if op == Op::GeluErf {
        return m.erf(match m.settings.grouping {
            None => m.mul(x, m.constant(FRAC_1_SQRT_2)),
            Some(_) => m.fit(x / m.constant(std::f64::consts::SQRT_2)),
        });
    }
    let (outer, inner) = (m.constant(FRAC_2_SQRT_PI * FRAC_1_SQRT_2), m.constant(0.044715));
    let square = m.mul(m.mul(inner, x), x);
    let argument = match m.settings.grouping {
        None => m.mul(outer, m.mul_add(square, x, x)),
        Some(0) => m.mul(outer, m.mul_add(inner, m.mul(m.mul(x, x), x), x)),
        Some(_) => m.mul(m.mul(outer, x), m.mul_add(m.mul(inner, x), x, 1.0)),
    };
    tanh(m, argument)
}
