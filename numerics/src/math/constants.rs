//! The constants of the reference's functions. A `strict` kernel needs exactly these.
//!
//! Polynomial coefficients run from the constant term upward.

/// Adding and then subtracting 1.5 × 2^23 rounds to a whole number, which the sum's low bits hold.
pub const ROUNDER: f32 = 12_582_912.0;

/// ln 2 to nine bits, so that its product with any exponent is exact.
pub const LN2_HIGH: f32 = 355.0 / 512.0;

/// The rest of ln 2.
pub const LN2_LOW: f32 = -2.121_944_4e-4;

/// The range that exponents are clamped to. Outside it every result is zero or infinite, and inside
/// it the power of two splits into two normal factors.
pub const EXP_RANGE: (f32, f32) = (-170.0, 90.0);

/// (exp(r) − 1 − r) / r², by Taylor, for |r| ≤ ln 2 / 2.
pub const EXP: [f32; 6] =
    [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];

/// Below this magnitude tanh is its series.
pub const TANH_SERIES_BELOW: f32 = 0.55;

/// (tanh(x) − x) / x³ in x², by Taylor.
pub const TANH: [f32; 8] = [
    -1.0 / 3.0,
    2.0 / 15.0,
    -17.0 / 315.0,
    62.0 / 2835.0,
    -8.863_236e-3,
    3.592_128e-3,
    -1.455_834_4e-3,
    5.900_274e-4,
];

/// Past this magnitude every gate is fully open or fully shut.
pub const GATE_LIMIT: f32 = 200.0;

/// Past this, mish(x) is x.
pub const MISH_LIMIT: f32 = 20.0;

/// 2·√(2/π)·(x + 0.044715 x³) / x, in x².
pub const GELU_TANH: [f32; 2] = [1.595_769_2, 0.071_354_814];

/// Below this magnitude the normal distribution function Φ is its series.
pub const PHI_SERIES_BELOW: f32 = 0.75;

/// (Φ(x) − 1/2) / x in x², by Taylor.
pub const PHI: [f32; 7] = [
    0.398_942_3,
    -0.066_490_38,
    9.973_557e-3,
    -1.187_328_2e-3,
    1.154_346_9e-4,
    -9.444_656e-6,
    6.659_693_7e-7,
];

/// Φ(−a)·exp(a²/2) / t in t = 4 / (4 + a), interpolated at the Chebyshev nodes of 0.75 ≤ a ≤ 15.
pub const PHI_TAIL: [f32; 9] = [
    0.099_764_17,
    0.099_134_62,
    0.098_898_93,
    0.053_955_957,
    0.146_572_77,
    -0.115_954_46,
    0.207_423_78,
    -0.104_152_665,
    0.014_349_714,
];

/// Keeps twelve bits of a significand, so that a product of two such parts is exact.
pub const HIGH_HALF: u32 = 0xffff_f000;

/// (atanh(s) − s) / s³ in s², by Taylor, for |s| ≤ 0.172.
pub const ATANH: [f32; 4] = [1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0];

/// π/2 in three parts, the first two short enough to multiply exactly by up to 2^13 quarter turns.
pub const QUARTER_TURN: [f32; 3] = [201.0 / 128.0, 2029.0 / 4_194_304.0, 7.549_79e-8];

/// (sin(r) − r) / r³ in r², by Taylor, for |r| ≤ π/4.
pub const SIN: [f32; 4] = [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];

/// (cos(r) − 1) / r² in r², by Taylor, for |r| ≤ π/4.
pub const COS: [f32; 5] =
    [-1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];
