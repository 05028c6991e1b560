//! The random numbers of one input.

use std::ops::RangeInclusive;

use congruence_schema::Hash;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::Format;

/// The random numbers of one input.
pub(crate) struct Stream {
    /// What the input is stored in.
    pub format: Format,
    bits: ChaCha8Rng,
    spare: Option<f32>,
}

impl Stream {
    pub(super) fn new(name: &str, format: Format) -> Self {
        Self { format, bits: ChaCha8Rng::from_seed(Hash::of(name).0), spare: None }
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        (self.bits.next_u64() % limit as u64) as usize
    }

    /// Any 64 bits.
    pub(crate) fn long(&mut self) -> i64 {
        self.bits.next_u64().cast_signed()
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// `x` or its negative.
    pub(crate) fn signed(&mut self, x: f64) -> f64 {
        if self.one_in(2) { -x } else { x }
    }

    /// From 0 up to 1.
    pub(crate) fn uniform(&mut self) -> f64 {
        (self.bits.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Two to one of these powers.
    pub(crate) fn power_of_two(&mut self, powers: RangeInclusive<i32>) -> f64 {
        let (least, most) = powers.into_inner();
        libm::scalbn(1.0, least + self.below((most - least + 1) as usize) as i32)
    }

    /// A positive value. Half are from any binade of the format, subnormal ones too, and half from
    /// those in which functions bend.
    pub(crate) fn magnitude(&mut self) -> f64 {
        let (least, greatest) = (self.format.spacing(0.0), self.format.greatest());
        let all = libm::ilogb(least)..=libm::ilogb(greatest);
        let powers = if self.one_in(2) { all } else { -12..=6 };
        (self.power_of_two(powers) * (1.0 + self.uniform())).min(greatest)
    }

    /// A relative difference, from an eighth down to the format's last place.
    pub(crate) fn nearness(&mut self) -> f64 {
        self.power_of_two(-(self.format.digits() as i32)..=-3)
    }

    /// A value that shares some of its leading digits with 1, or all of them.
    pub(crate) fn near_one(&mut self) -> f64 {
        1.0 + self.nearness() * self.sample()
    }

    /// A standard normal sample, widened.
    pub(crate) fn sample(&mut self) -> f64 {
        self.normal().into()
    }

    pub(super) fn samples(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.sample()).collect()
    }

    /// Marsaglia's polar method, which yields samples in pairs.
    pub(super) fn normal(&mut self) -> f32 {
        if let Some(sample) = self.spare.take() {
            return sample;
        }
        loop {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                self.spare = Some((y * scale) as f32);
                return (x * scale) as f32;
            }
        }
    }
}
