// The native prelude: the platform's own arithmetic and the textbook formulas, as a plain port has
// them. The compiler is free to fuse, reassociate and flush.

alias Real = f32;

fn real(literal: f32) -> f32 { return literal; }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn to_bits(x: f32) -> u32 { return bitcast<u32>(x); }
fn bits_of(x: f32) -> i32 { return bitcast<i32>(x); }
fn with_bits(bits: i32) -> f32 { return bitcast<f32>(bits); }
fn f_choose(first: bool, a: f32, b: f32) -> f32 { return select(b, a, first); }
fn from_whole(whole: i32) -> f32 { return f32(whole); }
fn is_nan(x: f32) -> bool { return (to_bits(x) & MAGNITUDE) > INFINITE; }

fn f_add(a: f32, b: f32) -> f32 { return a + b; }
fn f_sub(a: f32, b: f32) -> f32 { return a - b; }
fn f_mul(a: f32, b: f32) -> f32 { return a * b; }
fn f_div(a: f32, b: f32) -> f32 { return a / b; }
fn f_less(a: f32, b: f32) -> bool { return a < b; }
fn f_at_most(a: f32, b: f32) -> bool { return a <= b; }
fn f_equal(a: f32, b: f32) -> bool { return a == b; }
fn f_max(a: f32, b: f32) -> f32 { return max(a, b); }
fn f_fractional_power(a: f32, b: f32) -> f32 { return pow(a, b); }

fn f_abs(x: f32) -> f32 { return abs(x); }
fn f_neg(x: f32) -> f32 { return -x; }
fn f_sqrt(x: f32) -> f32 { return sqrt(x); }
fn f_exp(x: f32) -> f32 { return exp(x); }
fn f_log(x: f32) -> f32 { return log(x); }
fn f_tanh(x: f32) -> f32 { return tanh(x); }
fn f_sin(x: f32) -> f32 { return sin(x); }
fn f_cos(x: f32) -> f32 { return cos(x); }
fn f_atan(x: f32) -> f32 { return atan(x); }
fn f_floor(x: f32) -> f32 { return floor(x); }
fn f_round(x: f32) -> f32 { return round(x); }

// WGSL has none of the rest.
fn f_expm1(x: f32) -> f32 { return exp(x) - 1.0; }
fn f_log1p(x: f32) -> f32 { return log(1.0 + x); }
fn f_gelu_erf(x: f32) -> f32 { return x * normal_below(x); }
fn f_erfc(x: f32) -> f32 { return 2.0 * normal_below(-1.4142135 * x); }

fn f_erf(x: f32) -> f32 {
    let z = 1.4142135 * x;
    return select(1.0 - f_erfc(x), 2.0 * z * normal_series(z * z), abs(z) < 0.75);
}

// The normal distribution's Φ(x), from its series near zero and a fitted tail elsewhere.
fn normal_below(x: f32) -> f32 {
    let s = x * x;
    if abs(x) < 0.75 {
        return 0.5 + x * normal_series(s);
    }
    let t = 4.0 / (4.0 + abs(x));
    let high = 0.14657277 + t * (-0.11595446 + t * (0.20742378 + t * (-0.104152665 + t * 0.014349714)));
    let fit = 0.09976417 + t * (0.09913462 + t * (0.09889893 + t * (0.053955957 + t * high)));
    let tail = exp(-0.5 * s) * t * fit;
    return select(1.0 - tail, tail, x < 0.0);
}

fn normal_series(s: f32) -> f32 {
    let high = 1.1543469e-4 + s * (-9.444656e-6 + s * 6.6596937e-7);
    return 0.3989423 + s * (-0.06649038 + s * (9.973557e-3 + s * (-1.1873282e-3 + s * high)));
}
