//! exp in f64 with no branch and no table, so that a loop over it is vectorised.

use std::f64::consts::LOG2_E;

/// Adding this rounds to a whole number, and leaves that in the lowest bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// ln 2 to 32 bits, so that its product with a whole number of up to 11 is exact; and the rest of it.
const LN_2: (f64, f64) = (2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10);

/// 1/2!, 1/3! and so on. Within ±ln 2 / 2 the first term that is left out is under 2^-57.
const SERIES: [f64; 12] = {
    let (mut terms, mut factorial, mut at) = ([0.0; 12], 1.0, 0);
    while at < terms.len() {
        factorial *= (at + 2) as f64;
        terms[at] = 1.0 / factorial;
        at += 1;
    }
    terms
};

/// The result, if it is zero, one or infinite, as it is for three quarters of all f32.
#[inline(always)]
pub(crate) fn saturated_exp(x: f64) -> Option<f64> {
    let (is_one, is_zero, is_infinite) = (x.abs() < f64::EPSILON / 8.0, x < -746.0, x > 710.0);
    let result = if is_one {
        1.0
    } else if is_zero {
        0.0
    } else {
        f64::INFINITY
    };
    (is_one | is_zero | is_infinite).then_some(result)
}

/// Within one step of f64, like the system's.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    // Getting to zero by underflow is slow on many processors.
    let saturated = saturated_exp(x);
    let x = if saturated.is_some() { 0.0 } else { x };
    let twos = (x * LOG2_E + ROUNDER) - ROUNDER;
    let (high, low) = (x - twos * LN_2.0, twos * LN_2.1);
    let r = high - low;
    // The even and the odd terms are two chains, which a processor works on at once.
    let (square, mut even, mut odd) = (r * r, SERIES[10], SERIES[11]);
    for pair in (0..5).rev() {
        (even, odd) = (even * square + SERIES[2 * pair], odd * square + SERIES[2 * pair + 1]);
    }
    let fraction = 1.0 + (high + (square * (even + r * odd) - low));
    // In two steps, so that each factor is a normal number.
    let half = (0.5 * twos + ROUNDER) - ROUNDER;
    saturated.unwrap_or(fraction * two_to(half) * two_to(twos - half))
}

#[inline(always)]
fn two_to(whole: f64) -> f64 {
    f64::from_bits((whole + (ROUNDER + 1023.0)).to_bits() << 52)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_within_a_step_of_libm_all_over_the_range_of_f32() {
        let fine = (-760_000..720_000).map(|thousandths| thousandths as f32 / 1e3);
        let ends = [f32::INFINITY, f32::NEG_INFINITY, 0.0];
        for x in (0..=u32::MAX).step_by(4_099).map(f32::from_bits).chain(fine).chain(ends) {
            let (ours, theirs) = (super::exp(x.into()), libm::exp(x.into()));
            let near = ours.to_bits().abs_diff(theirs.to_bits()) <= 1;
            assert!(if x.is_nan() { ours.is_nan() } else { near }, "{x}: {ours} and {theirs}");
        }
    }
}
