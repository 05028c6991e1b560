//! A vector of f32 with operators. No operation here fuses or approximates.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::Simd;

/// The most lanes that any instruction set has.
pub(super) const WIDEST: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Lanes<S: Simd> {
    simd: S,
    values: S::f32s,
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub(super) fn splat(simd: S, value: f32) -> Self {
        Self { simd, values: simd.splat_f32s(value) }
    }

    /// Lane i takes `value(i)`.
    #[inline(always)]
    pub(super) fn gather(simd: S, value: impl Fn(usize) -> f32) -> Self {
        let mut values = simd.splat_f32s(0.0);
        let lanes: &mut [f32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut values));
        for (lane, slot) in lanes.iter_mut().enumerate() {
            *slot = value(lane);
        }
        Self { simd, values }
    }

    /// Every `stride`th element. Lanes past the end are zero.
    #[inline(always)]
    pub(super) fn load_every(simd: S, from: &[f32], stride: usize) -> Self {
        Self::gather(simd, |lane| from.get(lane * stride).copied().unwrap_or(0.0))
    }

    #[inline(always)]
    pub(super) fn load(simd: S, from: &[f32]) -> Self {
        match from.get(..S::F32_LANES) {
            Some(whole) => {
                Self { simd, values: bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole)) }
            }
            None => Self::load_every(simd, from, 1),
        }
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    pub(super) fn store_every(self, to: &mut [f32], stride: usize) {
        for (slot, &value) in to.iter_mut().step_by(stride).zip(self.as_slice()) {
            *slot = value;
        }
    }

    #[inline(always)]
    pub(super) fn store(self, to: &mut [f32]) {
        match to.get_mut(..S::F32_LANES) {
            Some(whole) => whole.copy_from_slice(self.as_slice()),
            None => self.store_every(to, 1),
        }
    }

    #[inline(always)]
    pub(super) fn first(self) -> f32 {
        self.as_slice()[0]
    }

    /// A scalar function, lane by lane.
    #[inline(always)]
    pub(super) fn each(self, function: impl Fn(f32) -> f32) -> Self {
        Self::gather(self.simd, |lane| function(self.as_slice()[lane]))
    }

    #[inline(always)]
    pub(super) fn each_with(self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        Self::gather(self.simd, |lane| function(self.as_slice()[lane], other.as_slice()[lane]))
    }

    /// The element of a table that each lane's lowest five bits name.
    #[inline(always)]
    pub(super) fn look_up(self, table: &[f32; 32]) -> Self {
        // With AVX-512 the table fits two registers, and one instruction picks from both.
        #[cfg(target_arch = "x86_64")]
        if let Ok(places) = bytemuck::try_cast(self.values)
            && let Some(simd) = pulp::x86::V4::try_new()
        {
            let [low, high] = bytemuck::cast(*table);
            return self
                .with(bytemuck::cast(simd.avx512f._mm512_permutex2var_ps(low, places, high)));
        }
        self.each(|x| table[x.to_bits() as usize % table.len()])
    }

    /// A constant in every lane.
    #[inline(always)]
    pub(super) fn all(self, value: f32) -> Self {
        Self::splat(self.simd, value)
    }

    /// `then` in the lanes that are under `limit`, and `otherwise` in the rest, NaN included.
    #[inline(always)]
    pub(super) fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        let below = self.simd.less_than_f32s(self.values, limit.values);
        self.with(self.simd.select_f32s(below, then.values, otherwise.values))
    }

    #[inline(always)]
    pub(super) fn if_negative(self, then: Self, otherwise: Self) -> Self {
        self.if_below(self.all(0.0), then, otherwise)
    }

    #[inline(always)]
    pub(super) fn if_above(self, limit: f32, then: Self, otherwise: Self) -> Self {
        self.all(limit).if_below(self, then, otherwise)
    }

    #[inline(always)]
    pub(super) fn if_minus_infinity(self, then: Self, otherwise: Self) -> Self {
        self.if_below(self.all(f32::MIN), then, otherwise)
    }

    /// A NaN stays one.
    #[inline(always)]
    pub(super) fn at_least(self, limit: f32) -> Self {
        self.if_below(self.all(limit), self.all(limit), self)
    }

    /// A NaN stays one.
    #[inline(always)]
    pub(super) fn at_most(self, limit: f32) -> Self {
        self.if_above(limit, self.all(limit), self)
    }

    /// The larger of the two. A NaN wins, and of equal values `self` does.
    #[inline(always)]
    pub(super) fn larger(self, later: Self) -> Self {
        later.if_nan(later, self.if_below(later, later, self))
    }

    #[inline(always)]
    pub(super) fn sqrt(self) -> Self {
        self.with(self.simd.sqrt_f32s(self.values))
    }

    #[inline(always)]
    pub(super) fn abs(self) -> Self {
        self.keep_bits(u32::MAX >> 1)
    }

    #[inline(always)]
    pub(super) fn keep_bits(self, mask: u32) -> Self {
        self.with(self.simd.and_f32s(self.values, self.simd.splat_f32s(f32::from_bits(mask))))
    }

    /// The significand, from 1 to 2, of a normal number.
    #[inline(always)]
    pub(super) fn significand(self) -> Self {
        self.with(self.simd.or_f32s(self.keep_bits(0x007f_ffff).values, self.all(1.0).values))
    }

    /// For a `self` that is not negative.
    #[inline(always)]
    pub(super) fn with_sign_of(self, other: Self) -> Self {
        self.with(self.simd.or_f32s(self.values, other.keep_bits(1 << 31).values))
    }

    /// Moves each lane's lowest nine bits into its sign and exponent.
    #[inline(always)]
    pub(super) fn low_bits_as_exponent(self) -> Self {
        let shifted =
            self.simd.mul_u32s(bytemuck::cast(self.values), self.simd.splat_u32s(1 << 23));
        self.with(bytemuck::cast(shifted))
    }

    #[inline(always)]
    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        let number = self.simd.equal_f32s(self.values, self.values);
        self.with(self.simd.select_f32s(number, otherwise.values, then.values))
    }

    #[inline(always)]
    fn as_slice(&self) -> &[f32] {
        bytemuck::cast_slice(std::slice::from_ref(&self.values))
    }

    #[inline(always)]
    fn with(self, values: S::f32s) -> Self {
        Self { simd: self.simd, values }
    }
}

impl<S: Simd> Neg for Lanes<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.with(self.simd.neg_f32s(self.values))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $instruction:ident,)+) => {$(
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$instruction(self.values, other.values))
            }
        }

        impl<S: Simd> $operator<f32> for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.all(other))
            }
        }
    )+};
}

operators! {
    Add add add_f32s,
    Sub sub sub_f32s,
    Mul mul mul_f32s,
    Div div div_f32s,
}
