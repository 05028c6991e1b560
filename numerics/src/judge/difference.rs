//! Two outputs against each other, with no notion of truth.

use congruence_schema::Control;

/// Steps from one f32 to another, through zero; `None` if either is NaN.
pub fn ulp_distance(a: f32, b: f32) -> Option<u64> {
    let place = |x: f32| {
        let magnitude = i64::from(x.abs().to_bits());
        if x.is_sign_negative() { -magnitude } else { magnitude }
    };
    (!a.is_nan() && !b.is_nan()).then(|| place(a).abs_diff(place(b)))
}

pub(super) fn same_bits(a: f32, b: f32) -> bool {
    a.to_bits() == b.to_bits()
}

#[derive(Debug, Default)]
pub(super) struct Difference {
    pub diverged: u64,
    pub max_ulp: u64,
    /// The first position that is `max_ulp` apart, unless that is zero.
    pub max_ulp_at: Option<usize>,
    pub abs_max: f64,
    pub histogram: Vec<u64>,
}

impl Difference {
    pub(super) fn between(ours: &[f32], stock: &[f32]) -> Self {
        let mut found = Self::default();
        let pairs = ours.iter().zip(stock).enumerate();
        for (at, (&a, &b)) in pairs.filter(|&(_, (&a, &b))| !same_bits(a, b)) {
            found.diverged += 1;
            let Some(ulp) = ulp_distance(a, b) else { continue };
            if ulp > found.max_ulp {
                (found.max_ulp, found.max_ulp_at) = (ulp, Some(at));
            }
            found.abs_max = found.abs_max.max((f64::from(a) - f64::from(b)).abs());
            let bucket = (u64::BITS - ulp.leading_zeros()) as usize;
            found.histogram.resize(found.histogram.len().max(bucket + 1), 0);
            found.histogram[bucket] += 1;
        }
        found
    }
}

/// Flips the lowest bit of the last element of a copy, where a short comparison would miss it.
pub(super) fn control(stock: &[f32]) -> Control {
    let (mut copy, last) = (stock.to_vec(), stock.len() - 1);
    copy[last] = f32::from_bits(copy[last].to_bits() ^ 1);
    Control { flipped: last as u64, detected: Difference::between(&copy, stock).diverged == 1 }
}
