//! The random numbers of one input.

use std::ops::RangeInclusive;

use congruence_schema::Hash;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::Format;
use crate::ir::each;

/// How many pairs of normal samples are drawn together.
const BATCH: usize = 64;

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

    /// So many samples, each as `of` makes it. They are those that [`Stream::normal`] would give.
    pub(super) fn normals(&mut self, count: usize, of: impl Fn(f32) -> f64) -> Vec<f64> {
        let (mut all, mut points) = (Vec::with_capacity(count), [Point::default(); BATCH]);
        all.extend(self.spare.take_if(|_| count > 0).map(&of));
        // In separate loops no branch is mispredicted, and no logarithm waits for the one before.
        while let wanted @ 1.. = BATCH.min((count - all.len()) / 2) {
            let mut found = 0;
            while found < wanted {
                let point = self.point();
                points[found] = point;
                found += usize::from(point.is_inside());
            }
            let logs = each(&points[..wanted], |it| libm::log(it.square));
            for (point, log) in points.iter().zip(logs) {
                all.extend(point.samples(log).map(&of));
            }
        }
        if all.len() < count {
            all.push(of(self.normal()));
        }
        all
    }

    pub(super) fn samples(&mut self, count: usize) -> Vec<f64> {
        self.normals(count, f64::from)
    }

    /// Marsaglia's polar method, which yields samples in pairs.
    pub(super) fn normal(&mut self) -> f32 {
        if let Some(sample) = self.spare.take() {
            return sample;
        }
        loop {
            let point = self.point();
            if point.is_inside() {
                let [first, second] = point.samples(libm::log(point.square));
                self.spare = Some(second);
                return first;
            }
        }
    }

    #[inline(always)]
    fn point(&mut self) -> Point {
        let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
        Point { x, y, square: x * x + y * y }
    }
}

/// A point in the square around the unit circle, with the square of its distance from the centre.
#[derive(Clone, Copy, Default)]
struct Point {
    x: f64,
    y: f64,
    square: f64,
}

impl Point {
    fn is_inside(self) -> bool {
        (self.square > 0.0) & (self.square < 1.0)
    }

    /// `log` is that of `square`.
    fn samples(self, log: f64) -> [f32; 2] {
        let scale = (-2.0 * log / self.square).sqrt();
        [(self.x * scale) as f32, (self.y * scale) as f32]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_that_are_drawn_together_are_those_that_come_one_by_one() {
        let [mut together, mut singly] = [(); 2].map(|()| Stream::new("x", Format::F32));
        for count in [0, 1, 0, 2, 1, 3, 2 * BATCH + 1, 1_000, 5] {
            assert_eq!(
                together.samples(count),
                Vec::from_iter((0..count).map(|_| singly.sample()))
            );
            assert_eq!(together.long(), singly.long());
        }
    }
}
