//! The constants of the reference's functions. A `strict` kernel needs exactly these.
//!
//! Polynomial coefficients run from the constant term upward.

/// Adding and then subtracting 1.5 × 2^23 rounds to a whole number, which the sum's low bits hold.
pub const ROUNDER: f32 = 12_582_912.0;

/// ln 2 to nine bits, so that its product with any exponent is exact.
pub const LN2_HIGH: f32 = 355.0 / 512.0;

/// The rest of ln 2.
pub const LN2_LOW: f32 = -2.121_944_4e-4;

/// Exponents are raised to this. Below it every result is zero, and from it on the power of two splits
/// into two normal factors.
pub const EXP_LEAST: f32 = -170.0;

/// Exponents are lowered to this, past which every result is infinite.
pub const EXP_MOST: f32 = 90.0;

/// exp of anything this near to zero rounds to 1.
pub const EXP_NEGLIGIBLE: f32 = 1e-9;

/// Steps of ln 2 / 32 in one unit of an exponent.
pub const STEPS_PER_UNIT: f32 = 32.0 * std::f32::consts::LOG2_E;

/// One such step, to nine bits.
pub const STEP_HIGH: f32 = LN2_HIGH / 32.0;

/// The rest of a step.
pub const STEP_LOW: f32 = LN2_LOW / 32.0;

/// Entry j is (t, c) with 2^(j/32) = t·exp(c). t is rounded to twelve bits, so that its product with
/// a [`HIGH_HALF`] is exact.
pub const EXP_TABLE: [(f32, f32); 32] = [
    (1.0, 0.0),
    (2093.0 / 2048.0, -7.388_689e-5),
    (2139.0 / 2048.0, -1.530_241_4e-4),
    (2186.0 / 2048.0, -2.271_344e-4),
    (2233.0 / 2048.0, 1.611_318_9e-4),
    (2282.0 / 2048.0, 1.157_027e-4),
    (2332.0 / 2048.0, 1.025_350_4e-4),
    (2383.0 / 2048.0, 1.294_548_1e-4),
    (2435.0 / 2048.0, 2.037_457_9e-4),
    (2489.0 / 2048.0, -6.967_167_4e-5),
    (2543.0 / 2048.0, 1.277_146_7e-4),
    (2599.0 / 2048.0, 6.294_835e-6),
    (2656.0 / 2048.0, -2.733_172_7e-5),
    (2714.0 / 2048.0, 3.118_787e-5),
    (2774.0 / 2048.0, -1.747_232_2e-4),
    (2834.0 / 2048.0, 8.730_68e-5),
    (2896.0 / 2048.0, 1.068_229_3e-4),
    (2960.0 / 2048.0, -9.112_149e-5),
    (3025.0 / 2048.0, -1.520_952_4e-4),
    (3091.0 / 2048.0, -7.481_751_5e-5),
    (3158.0 / 2048.0, 1.417_792e-4),
    (3228.0 / 2048.0, -1.212_059_9e-4),
    (3298.0 / 2048.0, 8.616_967_5e-5),
    (3371.0 / 2048.0, -1.461_930_5e-4),
    (3444.0 / 2048.0, 9.050_603e-5),
    (3520.0 / 2048.0, -7.604_762e-5),
    (3597.0 / 2048.0, -5.437_333e-5),
    (3676.0 / 2048.0, -1.185_637_16e-4),
    (3756.0 / 2048.0, 1.292_882_1e-5),
    (3838.0 / 2048.0, 7.694_197e-5),
    (3922.0 / 2048.0, 8.746_118e-5),
    (4008.0 / 2048.0, 5.767_456_2e-5),
];

/// (exp(r) − 1 − r) / r², by Taylor, for r of about half a step.
pub const EXP_NEAR_ZERO: [f32; 3] = [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0];

/// Below this magnitude tanh(x) rounds to x.
pub const TANH_LINEAR: f32 = 1.0 / 4096.0;

/// From this magnitude on it rounds to ±1.
pub const TANH_LIMIT: f32 = 10.0;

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

/// Below this magnitude erf is its series, and from there on its argument is in the range of [`PHI_TAIL`].
pub const ERF_SERIES_BELOW: f32 = 0.55;

/// erf(x) / x in x², by Taylor.
pub const ERF: [f32; 7] = [
    std::f32::consts::FRAC_2_SQRT_PI,
    -0.376_126_38,
    0.112_837_92,
    -0.026_866_172,
    5.223_977_4e-3,
    -8.548_327e-4,
    1.205_533_3e-4,
];

/// Past this, erfc rounds to zero.
pub const ERFC_LIMIT: f32 = 10.5;

/// (atan(t) − t) / t³ as a series in t², for |t| up to tan(π/8).
pub const ATAN: [f32; 8] = [
    -1.0 / 3.0,
    1.0 / 5.0,
    -1.0 / 7.0,
    1.0 / 9.0,
    -1.0 / 11.0,
    1.0 / 13.0,
    -1.0 / 15.0,
    1.0 / 17.0,
];

/// The tangent of a sixteenth of a turn, √2 − 1.
pub const TAN_OF_ONE_SIXTEENTH: f32 = 0.414_213_57;

/// The tangent of three sixteenths of a turn, √2 + 1.
pub const TAN_OF_THREE_SIXTEENTHS: f32 = 2.414_213_7;

/// π/4, rounded.
pub const EIGHTH_TURN_HIGH: f32 = std::f32::consts::FRAC_PI_4;

/// What that lacks.
pub const EIGHTH_TURN_LOW: f32 = (std::f64::consts::FRAC_PI_4 - EIGHTH_TURN_HIGH as f64) as f32;

/// Every f32 of at least this size is a whole number.
pub const WHOLE_FROM: f32 = 8_388_608.0;
