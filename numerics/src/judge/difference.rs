//! Two outputs against each other, with no notion of truth.

use congruence_schema::Control;

use crate::stored::same_value;
use crate::{Format, Tensor};

/// Steps from one f32 to another, through zero; `None` if either is NaN.
pub fn ulp_distance(a: f32, b: f32) -> Option<u64> {
    Format::F32.ulp_distance(a.to_bits().into(), b.to_bits().into())
}

/// How far apart two values are. A NaN or an infinity on one side only is infinitely far.
#[inline]
pub(crate) fn gap(a: f64, b: f64) -> f64 {
    // `min` passes over a NaN.
    if same_value(a, b) { 0.0 } else { (a - b).abs().min(f64::INFINITY) }
}

/// Two outputs of one dtype and shape.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pair<'a> {
    pub ours: &'a Tensor,
    pub stock: &'a Tensor,
}

impl<'a> Pair<'a> {
    pub(crate) fn len(self) -> usize {
        self.ours.len()
    }

    #[inline]
    pub(crate) fn differs(self, at: usize) -> bool {
        self.ours.bits(at) != self.stock.bits(at)
    }

    /// The positions whose bits differ, in order.
    pub(crate) fn differing(self) -> impl Iterator<Item = usize> + 'a {
        (0..self.len()).step_by(64).flat_map(move |from| {
            let mut mask = self.ours.differences(self.stock, from);
            std::iter::from_fn(move || {
                let at = (mask != 0).then(|| from + mask.trailing_zeros() as usize);
                mask &= mask.wrapping_sub(1);
                at
            })
        })
    }

    /// Steps of the dtype between the two, unless one is NaN.
    #[inline]
    pub(crate) fn steps(self, at: usize) -> Option<u64> {
        match Format::of(self.ours.dtype()) {
            // Named, so that the commonest format's constants are folded in.
            Some(Format::F32) => Format::F32.ulp_distance(self.ours.bits(at), self.stock.bits(at)),
            Some(format) => format.ulp_distance(self.ours.bits(at), self.stock.bits(at)),
            None => Some(self.ours.whole(at)?.abs_diff(self.stock.whole(at)?) as u64),
        }
    }

    /// As [`gap`], and exact for integers that f64 cannot tell apart.
    #[inline]
    pub(crate) fn gap(self, at: usize) -> f64 {
        if self.ours.dtype().is_float() {
            gap(self.ours.value(at), self.stock.value(at))
        } else {
            self.steps(at).unwrap_or(0) as f64
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Difference {
    pub diverged: u64,
    pub first: Option<usize>,
    pub max_ulp: u64,
    /// The first position that is `max_ulp` apart, unless that is zero.
    pub max_ulp_at: Option<usize>,
    pub abs_max: f64,
    pub histogram: Vec<u64>,
}

impl Difference {
    pub(super) fn of(pair: Pair) -> Self {
        let mut found = Self::default();
        pair.differing().for_each(|at| {
            found.diverged += 1;
            found.first.get_or_insert(at);
            let Some(ulp) = pair.steps(at) else { return };
            if ulp > found.max_ulp {
                (found.max_ulp, found.max_ulp_at) = (ulp, Some(at));
            }
            found.abs_max = found.abs_max.max(pair.gap(at));
            let bucket = (u64::BITS - ulp.leading_zeros()) as usize;
            found.histogram.resize(found.histogram.len().max(bucket + 1), 0);
            found.histogram[bucket] += 1;
        });
        found
    }
}

/// Flips the lowest bit of the last element of a copy, where a short comparison would miss it.
pub(super) fn control(stock: &Tensor) -> Control {
    let (mut copy, last) = (stock.clone(), stock.len() - 1);
    copy.bytes_mut()[last * stock.dtype().size()] ^= 1;
    let detected = Difference::of(Pair { ours: &copy, stock }).diverged == 1;
    Control { flipped: last as u64, detected }
}
