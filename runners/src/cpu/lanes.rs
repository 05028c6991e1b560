//! A vector of f32 with operators. No operation here fuses or approximates.

use std::ops::{Add, Mul, Sub};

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

    #[inline(always)]
    pub(super) fn load(simd: S, from: &[f32]) -> Self {
        match from.get(..S::F32_LANES) {
            Some(whole) => {
                Self { simd, values: bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole)) }
            }
            None => Self::gather(simd, |lane| from.get(lane).copied().unwrap_or(0.0)),
        }
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    pub(super) fn store(self, to: &mut [f32]) {
        match to.get_mut(..S::F32_LANES) {
            Some(whole) => whole.copy_from_slice(self.as_slice()),
            None => to.copy_from_slice(&self.as_slice()[..to.len()]),
        }
    }

    /// A scalar function, lane by lane.
    #[inline(always)]
    pub(super) fn each(self, function: impl Fn(f32) -> f32) -> Self {
        Self::gather(self.simd, |lane| function(self.as_slice()[lane]))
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

    /// A NaN stays one.
    #[inline(always)]
    pub(super) fn clamped(self, least: f32, most: f32) -> Self {
        let (simd, least, most) = (self.simd, self.all(least).values, self.all(most).values);
        let raised = simd.select_f32s(simd.less_than_f32s(self.values, least), least, self.values);
        self.with(simd.select_f32s(simd.less_than_f32s(most, raised), most, raised))
    }

    /// With zero in each lane where another has less than a limit.
    #[inline(always)]
    pub(super) fn zero_where(self, other: Self, limit: f32) -> Self {
        let is_under = self.simd.less_than_f32s(other.values, self.all(limit).values);
        self.with(self.simd.select_f32s(is_under, self.all(0.0).values, self.values))
    }

    #[inline(always)]
    pub(super) fn abs(self) -> Self {
        self.with(self.simd.abs_f32s(self.values))
    }

    /// Moves each lane's lowest nine bits into its sign and exponent.
    #[inline(always)]
    pub(super) fn low_bits_as_exponent(self) -> Self {
        let shifted =
            self.simd.mul_u32s(bytemuck::cast(self.values), self.simd.splat_u32s(1 << 23));
        self.with(bytemuck::cast(shifted))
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
}
