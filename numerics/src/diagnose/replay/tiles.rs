//! Whole matrix products on a machine, many outputs at a time.

use std::array::from_fn;
use std::ops::{Add, Mul, Range};

use itertools::iproduct;
use rayon::prelude::*;

use super::Machine;
use super::order::Terms;
use crate::Format;
use crate::float::blocked::{PANEL, Panels};
use crate::float::simd::widest;

/// The rows of one tile.
const ROWS: usize = 2;

/// The rows that one thread takes at a time.
const BAND: usize = 32 * ROWS;

/// The fewest elements of b that one thread loads at a time.
const LOADED: usize = 1 << 16;

/// A batch of `count` products, each of [m, k] with [k, n]. The rows of a, and of b, are numbered through the batch.
pub(super) struct Products<'a> {
    pub count: usize,
    pub m: usize,
    pub n: usize,
    /// Whether b is given as [n, k].
    pub transposed: bool,
    pub a: Rows<'a>,
    pub b: Rows<'a>,
}

/// Appends one row, as the machine loads it.
pub(super) type Rows<'a> = Box<dyn Fn(usize, &mut Vec<f64>) + Sync + 'a>;

/// What a sum starts from, and what the sum of its blocks does, for a row and a column.
type Starts<'a> = &'a (dyn Fn(usize, usize) -> [f64; 2] + Sync);

/// What is found at a row and a column, given its sum.
type Look<'a> = &'a (dyn Fn(usize, usize, f64) -> Option<usize> + Sync);

trait Float:
    Copy + Default + Send + Sync + Into<f64> + Add<Output = Self> + Mul<Output = Self>
{
    const ZERO: Self;

    fn of(x: f64) -> Self;
    fn fused(self, factor: Self, sum: Self) -> Self;
}

macro_rules! floats {
    ($($float:ty),+) => {$(
        impl Float for $float {
            const ZERO: Self = 0.0;

            fn of(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn fused(self, factor: Self, sum: Self) -> Self {
                self.mul_add(factor, sum)
            }
        }
    )+};
}
floats!(f32, f64);

impl Machine<'_> {
    /// Whether [`Machine::find_in_tiles`] gives its sums.
    pub(super) fn sums_in_tiles(&self) -> bool {
        matches!(self.plain_format(), Some(Format::F32 | Format::F64))
            && self.settings.mma.is_none()
            && self.settings.tail.is_none()
            && !self.settings.order.looks_at_values()
    }

    /// Looks at every sum, in a fixed order, until something is found.
    pub(super) fn find_in_tiles(
        &self,
        products: &Products,
        starts: Starts,
        look: Look,
    ) -> Option<usize> {
        match self.settings.work {
            Format::F64 => self.in_tiles::<f64>(products, starts, look),
            _ => self.in_tiles::<f32>(products, starts, look),
        }
    }

    fn in_tiles<F: Float>(&self, products: &Products, starts: Starts, look: Look) -> Option<usize> {
        let (&Products { count, m, n, transposed, .. }, k) = (products, self.traits.terms);
        let load = |rows: &Rows, first: usize, len: usize, out: &mut [F]| {
            let mut values = Vec::with_capacity(len);
            for (out, row) in out.chunks_mut(len).zip(first..) {
                values.clear();
                rows(row, &mut values);
                out.iter_mut().zip(&values).for_each(|(out, &x)| *out = F::of(x));
            }
        };
        let (mut b, len) = (vec![F::ZERO; count * k * n], if transposed { k } else { n });
        let together = LOADED.div_ceil(len);
        let parts = b.par_chunks_mut(together * len).enumerate();
        parts.for_each(|(nth, out)| load(&products.b, nth * together, len, out));
        let panels = Panels::new([count, k, n], |matrix, term, col| {
            b[matrix * k * n + if transposed { col * k + term } else { term * n + col }]
        });
        drop(b);
        let is_fused = self.fuses_sums();
        let band = |number: usize| {
            let (matrix, first) = (number / m.div_ceil(BAND), number % m.div_ceil(BAND) * BAND);
            let rows = matrix * m + first..matrix * m + m.min(first + BAND);
            let mut loaded = vec![F::ZERO; rows.len() * k];
            load(&products.a, rows.start, k, &mut loaded);
            iproduct!((0..n).step_by(PANEL), rows.clone().step_by(ROWS)).find_map(|(left, top)| {
                // A tile that overhangs takes the last row or column again.
                let (row, col) = (
                    |nth: usize| (top + nth).min(rows.end - 1),
                    |nth: usize| (left + nth).min(n - 1),
                );
                let [start, carry] = [0, 1]
                    .map(|which| from_fn(|i| from_fn(|j| F::of(starts(row(i), col(j))[which]))));
                let a = from_fn(|nth| &loaded[(row(nth) - rows.start) * k..][..k]);
                let tile = Tile { a, b: panels.panel(matrix, left), start, carry, is_fused };
                let sums = self.settings.order.blind_sum(&tile)?;
                iproduct!(top..rows.end.min(top + ROWS), left..n.min(left + PANEL))
                    .find_map(|(row, col)| look(row, col, sums[row - top][col - left].into()))
            })
        };
        (0..count * m.div_ceil(BAND)).into_par_iter().with_max_len(1).find_map_first(band)
    }
}

type Sums<F> = [[F; PANEL]; ROWS];

/// The terms of a few rows' sums with one panel.
struct Tile<'a, F> {
    a: [&'a [F]; ROWS],
    b: &'a [[F; PANEL]],
    start: Sums<F>,
    carry: Sums<F>,
    is_fused: bool,
}

impl<F: Float> Tile<'_, F> {
    #[inline(always)]
    fn run(&self, mut sums: Sums<F>, terms: Range<usize>, step: impl Fn(F, F, F) -> F) -> Sums<F> {
        let (upper, lower) = (&self.a[0][terms.clone()], &self.a[1][terms.clone()]);
        for ((&upper, &lower), b) in upper.iter().zip(lower).zip(&self.b[terms]) {
            for (sums, a) in sums.iter_mut().zip([upper, lower]) {
                for lane in 0..PANEL {
                    sums[lane] = step(a, b[lane], sums[lane]);
                }
            }
        }
        sums
    }
}

impl<F: Float> Terms for Tile<'_, F> {
    type Sum = Sums<F>;

    const ZERO: Sums<F> = [[F::ZERO; PANEL]; ROWS];

    fn len(&self) -> usize {
        self.b.len()
    }

    fn start(&self) -> Sums<F> {
        self.start
    }

    fn carry(&self) -> Sums<F> {
        self.carry
    }

    fn step(&self, sums: Sums<F>, at: usize) -> Sums<F> {
        self.steps(sums, at..at + 1)
    }

    fn steps(&self, sums: Sums<F>, terms: Range<usize>) -> Sums<F> {
        widest(
            #[inline(always)]
            || match self.is_fused {
                true => self.run(sums, terms, F::fused),
                false => self.run(sums, terms, |a, b, sum| sum + a * b),
            },
        )
    }

    fn join(&self, a: Sums<F>, b: Sums<F>) -> Sums<F> {
        from_fn(|row| from_fn(|lane| a[row][lane] + b[row][lane]))
    }
}
