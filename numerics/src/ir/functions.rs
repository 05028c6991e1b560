//! The math functions. Each is one entry, which serves the reference, truth, replay and every backend.

use std::hash::{Hash, Hasher};

use super::lower::Lowering;
use super::{Expansion, Kernel, Type, each_pair, schedule};
use crate::float::bound::Truth;
use crate::float::rules::{Library, Rules};
use crate::float::{activations, math, simd};

type Lanes = fn(&[f32], &[f32]) -> Vec<f32>;

/// A math function of one real, or of two.
#[derive(Debug)]
pub struct Function {
    /// Its name in formulas.
    pub name: &'static str,
    /// The reference's steps, as a formula over [`library`](super::library). Every `strict` kernel runs this.
    strict: &'static str,
    /// What a plain port writes, unless math libraries have the function. Every `native` kernel runs this.
    textbook: Option<&'static str>,
    /// The same steps as `strict`, in Rust.
    pub(crate) reference: Lanes,
    /// This host's own, unless it has a `textbook`.
    pub(crate) platform: Option<fn(f32, f32) -> f32>,
    pub(crate) bound: fn(Truth, Truth, Rules) -> Truth,
    /// The lower end of its domain, if that has one.
    pub(crate) lowest: Option<f64>,
    takes_two: bool,
    /// Whether its result is always an f32.
    is_exact: bool,
}

macro_rules! vectorised {
    ($function:expr) => {
        |x, _| simd::map(x, $function)
    };
}

const EXP: Function = Function {
    name: "exp",
    strict: "exp_of(x, 0.0)",
    textbook: None,
    reference: |x, _| math::exp_of_each(x),
    platform: Some(|x, _| x.exp()),
    bound: |x, _, rules| rules.exp(x),
    lowest: None,
    takes_two: false,
    is_exact: false,
};

const COMPOSITE: Function = Function { platform: None, ..EXP };

static ALL: [Function; 23] = [
    EXP,
    Function {
        name: "log",
        strict: "is_tiny = x > 0 and bits(x) < 8388608
            normal = where(is_tiny, bits(x), x)
            fraction = near_one(normal)
            twos = twos_of(normal) - where(is_tiny, 149.0, 0.0)
            f = fraction - 1
            positive = twos * LN2_HIGH + (f - shortfall(f, fraction + 1, twos))
            where(x > 0, where(x == inf, x, positive), where(x == 0, -inf, nan))",
        reference: vectorised!(math::log),
        platform: Some(|x, _| x.ln()),
        bound: |x, _, rules| rules.log(x),
        lowest: Some(0.0),
        ..EXP
    },
    Function {
        name: "expm1",
        strict: "e = exp(x); where(abs(x) > 1, e - 1, where(e == 1, x, (e - 1) * (x / log(e))))",
        reference: vectorised!(math::expm1),
        platform: Some(|x, _| x.exp_m1()),
        bound: |x, _, rules| rules.expm1(x),
        ..EXP
    },
    Function {
        name: "log1p",
        strict: "u = 1 + x; where(u == 1 or u == inf, x, log(u) * (x / (u - 1)))",
        reference: vectorised!(math::log1p),
        platform: Some(|x, _| x.ln_1p()),
        bound: |x, _, rules| rules.log1p(x).widened(rules.saturating_error()),
        lowest: Some(-1.0),
        ..EXP
    },
    Function {
        name: "tanh",
        strict: "a = at_most(abs(x), TANH_LIMIT)
            high = -2 * a
            entry = exp_entry(high, 0.0, 0) * two_to(exp_step_twos(high, 0.0))
            top = high_half(exp_coarse(high, 0.0))
            e = entry + entry * top
            e_rest = lost(entry, entry * top) + entry * (exp_coarse(high, 0.0) - top + exp_fine(high, 0.0))
            above = 1 + -e
            below = 1 + e
            above_rest = lost(1.0, -e) - e_rest
            below_rest = lost(1.0, e) + e_rest
            divisor = below + below_rest
            quotient = (above + above_rest) / divisor
            left = remainder(above, quotient, below) + (above_rest - quotient * below_rest)
            where(a < TANH_LINEAR, x, with_sign(quotient + left / divisor, x))",
        reference: vectorised!(math::tanh),
        platform: Some(|x, _| x.tanh()),
        bound: |x, _, rules| rules.tanh(x).widened(rules.saturating_error()),
        ..EXP
    },
    Function {
        name: "erf",
        strict: "where(abs(x) < ERF_SERIES_BELOW, erf_series(x), with_sign(1 - erfc_tail(x), x))",
        reference: vectorised!(math::erf),
        platform: Some(|x, _| libm::erff(x)),
        bound: |x, _, rules| rules.erf(x).widened(rules.saturating_error()),
        ..EXP
    },
    Function {
        name: "erfc",
        strict: "tail = erfc_tail(x)
            where(abs(x) < ERF_SERIES_BELOW, 1 - erf_series(x), where(x < 0, 2 - tail, tail))",
        reference: vectorised!(math::erfc),
        platform: Some(|x, _| libm::erfcf(x)),
        bound: |x, _, rules| rules.lone_erfc(x),
        ..EXP
    },
    Function {
        name: "sin",
        strict: "wave(x, 0)",
        reference: vectorised!(|x| math::sin_cos(x).0),
        platform: Some(|x, _| x.sin()),
        bound: |x, _, rules| rules.waves(x).0,
        ..EXP
    },
    Function {
        name: "cos",
        strict: "wave(x, 1)",
        reference: vectorised!(|x| math::sin_cos(x).1),
        platform: Some(|x, _| x.cos()),
        bound: |x, _, rules| rules.waves(x).1,
        ..EXP
    },
    // For a normal positive x and a y of at most 1 in size.
    Function {
        name: "fractional_power",
        strict: "fraction = near_one(x)
            s = (fraction - 1) / (fraction + 1)
            whole = twos_of(x) * LN2_HIGH
            lead = high_half(whole)
            rest = whole - lead + twos_of(x) * LN2_LOW + 2 * (s + s * atanh_rest(s))
            high = high_half(y)
            exp_of(high * lead, (y - high) * lead + y * rest)",
        reference: |x, y| each_pair(x, y, math::power),
        platform: Some(f32::powf),
        bound: |x, y, rules| {
            let is_taken = (x.value as f32).is_normal() && x.value > 0.0 && y.value.abs() <= 1.0;
            if is_taken { rules.exp(y * rules.log(x)) } else { Truth::UNDEFINED }
        },
        takes_two: true,
        ..EXP
    },
    Function {
        name: "power",
        strict: "size = where(y == 1, abs(x), exp(y * log(abs(x))))
            is_whole = floor(y) == y
            signed = where(is_whole and floor(0.5 * y) != 0.5 * y, copysign(size, x), size)
            is_one = y == 0 or x == 1 or (x == -1 and isinf(y))
            where(is_one, 1.0, where(x < 0 and isfinite(x) and not is_whole, nan, signed))",
        reference: |x, y| each_pair(x, y, math::pow),
        platform: Some(f32::powf),
        bound: |x, y, rules| rules.power(x, y),
        lowest: Some(0.0),
        takes_two: true,
        ..EXP
    },
    Function {
        name: "atan",
        strict: "a = abs(x)
            is_far = a > TAN_OF_THREE_SIXTEENTHS
            is_near = not a > TAN_OF_ONE_SIXTEENTH
            t = where(is_far, -1.0, where(is_near, a, a - 1)) / where(is_far, a, where(is_near, 1.0, a + 1))
            eighths = where(is_far, 2.0, where(is_near, 0.0, 1.0))
            rest = t * (t * t * polynomial(t * t, ATAN)) + eighths * EIGHTH_TURN_LOW
            copysign(eighths * EIGHTH_TURN_HIGH + (t + rest), x)",
        reference: vectorised!(math::atan),
        platform: Some(|x, _| x.atan()),
        bound: |x, _, rules| rules.atan(x),
        ..EXP
    },
    Function {
        name: "round",
        strict: "where(abs(x) < WHOLE_FROM, copysign(abs(x) + WHOLE_FROM - WHOLE_FROM, x), x)",
        reference: vectorised!(f32::round_ties_even),
        platform: Some(|x, _| x.round_ties_even()),
        bound: |x, _, _| x.through(f64::round_ties_even),
        is_exact: true,
        ..EXP
    },
    Function {
        name: "floor",
        strict: "near = round(x); where(near > x, near - 1, near)",
        reference: vectorised!(f32::floor),
        platform: Some(|x, _| x.floor()),
        bound: |x, _, _| x.through(f64::floor),
        is_exact: true,
        ..EXP
    },
    Function {
        name: "copysign",
        strict: "where(bits(y) < 0, -abs(x), abs(x))",
        reference: |x, y| each_pair(x, y, f32::copysign),
        platform: Some(f32::copysign),
        bound: |x, y, _| {
            let flipped = if y.value.abs() < y.allowance { 2.0 * x.value.abs() } else { 0.0 };
            Truth { value: x.value.copysign(y.value), ..x }.widened(flipped)
        },
        takes_two: true,
        is_exact: true,
        ..EXP
    },
    // Long division of the two significands.
    Function {
        name: "fmod",
        strict: "by = digits_of(y)
            left = scale_of(x) - scale_of(y)
            high = many_places(many_places(digits_of(x), left, by), left - 70, by)
            rest = many_places(many_places(high, left - 140, by), left - 210, by)
            exact = where(abs(x) < abs(y), x, copysign(scaled(1.0 * rest, scale_of(y) - 23), x))
            where(isinf(x) or isnan(x) or isnan(y) or y == 0, nan, exact)",
        reference: |x, y| each_pair(x, y, |x, y| x % y),
        platform: Some(|x, y| x % y),
        bound: |x, y, _| {
            let (value, turns) = (x.value % y.value, (x.value / y.value).trunc().abs());
            let moved = x.allowance + if y.allowance > 0.0 { turns * y.allowance } else { 0.0 };
            let may_wrap = value.abs().min(y.value.abs() - value.abs()) < moved;
            Truth::exact(value).widened(if may_wrap { moved + y.value.abs() } else { moved })
        },
        takes_two: true,
        is_exact: true,
        ..EXP
    },
    Function {
        name: "relu",
        strict: "where(x < 0, 0, x)",
        textbook: Some("max(0, x)"),
        reference: vectorised!(math::relu),
        bound: |x, _, _| x.through(|x| if x < 0.0 { 0.0 } else { x }),
        is_exact: true,
        ..COMPOSITE
    },
    Function {
        name: "sigmoid",
        strict: "tail = scaled(tail_fraction(abs(x)), exp_twos(-abs(x), 0.0)); where(x < 0, tail, 1 - tail)",
        textbook: Some("1 / (1 + exp(-x))"),
        reference: vectorised!(math::sigmoid),
        bound: |x, _, rules| carried(x, |x| activations::sigmoid(x, rules)),
        ..COMPOSITE
    },
    Function {
        name: "silu",
        strict: "sigmoid_gate(x, gate_size(x))",
        textbook: Some("x / (1 + exp(-x))"),
        reference: vectorised!(math::silu),
        bound: |x, _, rules| carried(x, |x| activations::silu(x, rules)),
        ..COMPOSITE
    },
    Function {
        name: "softplus",
        strict: "e = exp(-abs(x))
            f = where(e > 0.5, 0.5 * e - 0.5, e)
            twos = where(e > 0.5, 1.0, 0.0)
            lead = twos * LN2_HIGH + f
            large = where(x > lead, x, lead)
            small = where(x > lead, lead, relu(x))
            rest = lost(twos * LN2_HIGH, f) + lost(large, small) - shortfall(f, f + 2, twos)
            where(x == inf, x, large + small + rest)",
        // PyTorch's threshold.
        textbook: Some("where(x > 20, x, log1p(exp(x)))"),
        reference: vectorised!(math::softplus),
        bound: |x, _, rules| carried(x, |x| activations::softplus(x, rules).widened(rules.saturating_error())),
        ..COMPOSITE
    },
    Function {
        name: "mish",
        strict: "high = at_most(x, MISH_LIMIT)
            e = exp_of(high, 0.0)
            divisor = e * (e + 2) + 2
            share = where(x < 0, e + 2, 2) / divisor
            gate(x, where(x < 0, exp_fraction(high, 0.0) * share, share), where(x < 0, exp_twos(high, 0.0), 0))",
        textbook: Some("x * tanh(log1p(exp(x)))"),
        reference: vectorised!(math::mish),
        bound: |x, _, rules| carried(x, |x| activations::mish(x, rules).widened(activations::mish_floor(x.value, rules))),
        ..COMPOSITE
    },
    Function {
        name: "gelu_erf",
        strict: "a = gate_size(x)
            high = high_half(a)
            exact = -0.5 * (high * high)
            rest = -0.5 * ((a - high) * (a + high))
            far = gate(x, exp_fraction(exact, rest) * phi_fit(a), exp_twos(exact, rest))
            where(abs(x) < PHI_SERIES_BELOW, x * (0.5 + x * polynomial(x * x, PHI)), far)",
        textbook: Some("0.5 * x * (1 + erf(x * sqrt(0.5)))"),
        reference: vectorised!(math::gelu_erf),
        bound: |x, _, rules| carried(x, |x| activations::gelu_erf(x, rules)),
        ..COMPOSITE
    },
    Function {
        name: "gelu_tanh",
        strict: "a = gate_size(x); sigmoid_gate(x, a * polynomial(a * a, GELU_TANH))",
        textbook: Some("0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))"),
        reference: vectorised!(math::gelu_tanh),
        bound: |x, _, rules| carried(x, |x| activations::gelu_tanh(x, rules)),
        ..COMPOSITE
    },
];

/// A bound on exact arguments, widened by what the argument's own allowance does to the value.
fn carried(x: Truth, bound: impl Fn(Truth) -> Truth) -> Truth {
    let moved = x.through(|x| bound(Truth::exact(x)).value);
    bound(Truth::exact(x.value)).widened(moved.allowance)
}

impl Function {
    pub(super) fn all() -> &'static [Self] {
        &ALL
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|function| function.name == name)
    }

    /// The names of its arguments.
    pub fn parameters(&self) -> Vec<&'static str> {
        if self.takes_two { vec!["x", "y"] } else { vec!["x"] }
    }

    pub(crate) fn rounds(&self) -> bool {
        !self.is_exact
    }

    /// Its value in f64.
    pub(crate) fn value(&self, x: f64, y: f64) -> f64 {
        (self.bound)(Truth::exact(x), Truth::exact(y), Rules::in_f32(Library::Precise)).value
    }

    /// What takes its place, if anything does.
    pub(super) fn formula(&self, expansion: Expansion) -> Option<&'static str> {
        match expansion {
            Expansion::None => None,
            Expansion::Textbook => self.textbook,
            Expansion::Strict => Some(self.strict),
        }
    }

    /// Its steps, which may call other functions. The last value is the result, and the parameters are its
    /// arguments. One that math libraries have has only `strict` steps.
    pub fn kernel(&self, expansion: Expansion) -> Kernel {
        let mut lowering = Lowering::default();
        let parameter = |name| (name, lowering.graph.parameter(name, Type::Real).0);
        let arguments = Vec::from_iter(self.parameters().into_iter().map(parameter));
        let formula = self.formula(expansion).unwrap_or(self.strict);
        let result =
            lowering.inline(0, "", arguments, formula, true).expect("the library compiles");
        schedule::straight(&mut lowering.graph, result)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
