//! The sums behind the truth and the noise of a matrix product, as blocked products in f64.
//!
//! Each output takes its terms first to last. A product of two f32 is exact in f64, so a fused step has the
//! bits of an unfused one, and the results depend on neither the threads nor the instruction set.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Factors;
use super::simd::{instruction_set, widest};

/// The columns that lie side by side, for each term in turn.
pub(crate) const PANEL: usize = 32;

/// The rows whose sums stay in registers together.
const STRIP: usize = 6;

/// The rows, the columns and the terms of one block, which stays in the second cache.
const HEIGHT: usize = 22 * STRIP;
const WIDTH: usize = 4 * PANEL;
const DEPTH: usize = 64;

/// The partial sums are looked at after each term of a short sum, and at least this often in a long one.
/// What they can do unseen between two looks is less than every sum's spare roundings allow for.
const LOOKS: usize = 64;
const MOST_UNSEEN: usize = 32;

/// Matrices of b, in panels of columns. The last panel of each is filled up with zeros.
pub(crate) struct Panels<F> {
    lines: Vec<[F; PANEL]>,
    n: usize,
    k: usize,
}

impl<F: Copy + Default + Send + Sync> Panels<F> {
    /// `element` takes a matrix, a term and a column.
    pub(crate) fn new(
        [count, k, n]: [usize; 3],
        element: impl Fn(usize, usize, usize) -> F + Sync,
    ) -> Self {
        let across = n.div_ceil(PANEL);
        let mut lines = vec![[F::default(); PANEL]; count * across * k];
        let fill = |(panel, lines): (usize, &mut [[F; PANEL]])| {
            let (matrix, left) = (panel / across, panel % across * PANEL);
            // In small squares, which are read quickly whichever way b lies.
            for (lines, first) in lines.chunks_mut(16).zip((0..).step_by(16)) {
                for (lane, col) in (left..n.min(left + PANEL)).enumerate() {
                    lines
                        .iter_mut()
                        .zip(first..)
                        .for_each(|(line, term)| line[lane] = element(matrix, term, col));
                }
            }
        };
        lines.par_chunks_mut(k).with_min_len(1 + 1024 / k).enumerate().for_each(fill);
        Self { lines, n, k }
    }

    /// The panel that begins at a column.
    pub(crate) fn panel(&self, matrix: usize, left: usize) -> &[[F; PANEL]] {
        &self.lines[(matrix * self.n.div_ceil(PANEL) + left / PANEL) * self.k..][..self.k]
    }
}

/// Which sums are wanted beside the plain one and the count. The others are left at zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted {
    pub magnitude: bool,
    pub squares: bool,
    /// The partial sums.
    pub walk: bool,
    /// The sizes that the factors of a, and of b, are raised to.
    pub raised: Option<[f64; 2]>,
}

impl Wanted {
    pub(crate) const FOR_TRUTH: Self =
        Self { magnitude: true, squares: false, walk: false, raised: None };

    /// Only a tensor core's cuts need the magnitude.
    pub(crate) fn for_noise(factors: Option<Factors>) -> Self {
        Self { magnitude: factors.is_some(), squares: true, walk: true, raised: None }
    }
}

/// Sums over the terms of one output.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Moments {
    pub sum: f64,
    /// How many terms are not zero.
    pub nonzero: f64,
    /// Of their sizes.
    pub magnitude: f64,
    /// The same, with each factor that is not zero raised to its least size.
    pub raised: f64,
    pub squares: f64,
    /// Of the partial sum after each term that is not zero, and of its square.
    pub forward: [f64; 2],
}

/// What stands in for each factor of one product.
#[derive(Clone, Copy)]
enum Form {
    Value,
    Count,
    Size(f64),
    Square,
}

/// One number for each output of a block, panel after panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([f64; PANEL]);

/// What one thread works in.
#[derive(Default)]
struct Block {
    a: Vec<[f64; DEPTH]>,
    b: Vec<Line>,
    counting_a: Vec<[f64; DEPTH]>,
    counting_b: Vec<Line>,
    /// The fields of [`Moments`] in order, and the counts at the last look.
    sums: [Vec<Line>; 8],
}

/// Rows of k factors, each times one matrix of b.
pub(crate) struct Blocked<'a> {
    pub a: &'a [f32],
    pub b: Panels<f32>,
    /// Which matrix each row meets.
    pub matrices: &'a [usize],
    /// Whether any factor is zero.
    pub has_zeros: bool,
}

impl Blocked<'_> {
    /// Something for each output, from its position and its sums.
    pub(crate) fn each<T: Copy + Send + Sync>(
        &self,
        wanted: Wanted,
        finish: impl Fn(usize, Moments) -> T + Sync,
    ) -> Vec<T> {
        let (n, mut out) = (self.b.n, Vec::new());
        if self.matrices.is_empty() {
            return out;
        }
        out.par_extend(rayon::iter::repeat_n(
            finish(0, Moments::default()),
            self.matrices.len() * n,
        ));
        // Few rows are shared out too.
        let height = self.matrices.len().div_ceil(4).next_multiple_of(STRIP).min(HEIGHT);
        let (mut bands, mut left, mut top) = (Vec::new(), &mut out[..], 0);
        for rows in self.matrices.chunk_by(|a, b| a == b).flat_map(|rows| rows.chunks(height)) {
            let (band, rest) = left.split_at_mut(rows.len() * n);
            bands.push((top..top + rows.len(), band));
            (left, top) = (rest, top + rows.len());
        }
        bands.into_par_iter().for_each_init(Block::default, |block, (rows, out)| {
            for left in (0..n).step_by(WIDTH) {
                let cols = left..n.min(left + WIDTH);
                self.sum(block, wanted, &rows, &cols);
                let height = rows.len().next_multiple_of(STRIP);
                for (row, out) in out.chunks_mut(n).enumerate() {
                    for (panel, out) in out[cols.clone()].chunks_mut(PANEL).enumerate() {
                        let lines = block.sums.each_ref().map(|it| &it[panel * height + row].0);
                        for (lane, out) in out.iter_mut().enumerate() {
                            let [sum, nonzero, magnitude, raised, squares, partials, forward, _] =
                                lines.map(|it| it[lane]);
                            let nonzero = if self.has_zeros { nonzero } else { self.b.k as f64 };
                            let moments = Moments {
                                sum,
                                nonzero,
                                magnitude,
                                raised,
                                squares,
                                forward: [partials, forward],
                            };
                            *out = finish(
                                (rows.start + row) * n + left + panel * PANEL + lane,
                                moments,
                            );
                        }
                    }
                }
            }
        });
        out
    }

    fn sum(&self, block: &mut Block, wanted: Wanted, rows: &Range<usize>, cols: &Range<usize>) {
        let Block { a, b, counting_a, counting_b, sums } = block;
        let (height, k) = (rows.len().next_multiple_of(STRIP), self.b.k);
        for sums in &mut *sums {
            sums.clear();
            sums.resize(height * cols.len().div_ceil(PANEL), Line([0.0; PANEL]));
        }
        let [sum, nonzero, magnitude, raised, squares, partials, forward, seen] = sums;
        let step = if wanted.walk { 1 << (k / LOOKS).clamp(1, MOST_UNSEEN).ilog2() } else { DEPTH };
        let multiply = |a: &[_], b: &[_], terms, sums: &mut [_]| {
            instruction_set().dispatch(Multiply { a, b, terms, sums });
        };
        let mut others = [
            (wanted.magnitude.then_some([Form::Size(0.0); 2]), magnitude),
            (wanted.raised.map(|least| least.map(Form::Size)), raised),
            (wanted.squares.then_some([Form::Square; 2]), squares),
        ];
        for first in (0..k).step_by(DEPTH) {
            let (terms, depth) = (first..k.min(first + DEPTH), DEPTH.min(k - first));
            self.load([Form::Value; 2], [rows, cols, &terms], a, b);
            if self.has_zeros {
                self.load([Form::Count; 2], [rows, cols, &terms], counting_a, counting_b);
            }
            for from in (0..depth).step_by(step) {
                let part = from..depth.min(from + step);
                multiply(a, b, part.clone(), sum);
                if self.has_zeros {
                    multiply(counting_a, counting_b, part.clone(), nonzero);
                }
                if wanted.walk {
                    let counts = self.has_zeros.then_some((&nonzero[..], &mut seen[..]));
                    look(sum, counts, part.len() as f64, [partials, forward]);
                }
            }
            for (forms, sums) in
                others.iter_mut().filter_map(|(forms, sums)| Some(((*forms)?, sums)))
            {
                self.load(forms, [rows, cols, &terms], a, b);
                multiply(a, b, 0..depth, sums);
            }
        }
    }

    /// Copies a block's factors, in some form.
    fn load(
        &self,
        [of_a, of_b]: [Form; 2],
        [rows, cols, terms]: [&Range<usize>; 3],
        a: &mut Vec<[f64; DEPTH]>,
        b: &mut Vec<Line>,
    ) {
        a.resize(rows.len().next_multiple_of(STRIP), [0.0; DEPTH]);
        b.resize(cols.len().div_ceil(PANEL) * DEPTH, Line([0.0; PANEL]));
        widest(
            #[inline(always)]
            || {
                for (out, row) in a.iter_mut().zip(rows.clone()) {
                    of_a.write(&self.a[row * self.b.k..][terms.clone()], out);
                }
                for (out, left) in b.chunks_mut(DEPTH).zip(cols.clone().step_by(PANEL)) {
                    let panel = &self.b.panel(self.matrices[rows.start], left)[terms.clone()];
                    for (out, line) in out.iter_mut().zip(panel) {
                        // A line on the stack overlaps nothing, and so is vectorised.
                        let mut written = [0.0; PANEL];
                        of_b.write(line, &mut written);
                        out.0 = written;
                    }
                }
            },
        );
    }
}

impl Form {
    #[inline(always)]
    fn write(self, factors: &[f32], out: &mut [f64]) {
        #[inline(always)]
        fn each(factors: &[f32], out: &mut [f64], form: impl Fn(f64) -> f64) {
            for (out, &factor) in out.iter_mut().zip(factors) {
                *out = form(factor.into());
            }
        }
        match self {
            Self::Value => each(factors, out, |x| x),
            Self::Count => each(factors, out, |x| if x == 0.0 { 0.0 } else { 1.0 }),
            Self::Size(least) => {
                each(factors, out, |x| if (x.abs() < least) & (x != 0.0) { least } else { x.abs() })
            }
            // With 24 bits, so that their products are exact too.
            Self::Square => {
                each(factors, out, |x| f64::from_bits((x * x).to_bits() & u64::MAX << 29))
            }
        }
    }
}

/// Adds the partial sums to their totals, once for each term since the last look. `counts` has how many
/// terms were not zero by now, and by then; with none, all `terms` count.
fn look(
    sums: &[Line],
    mut counts: Option<(&[Line], &mut [Line])>,
    terms: f64,
    totals: [&mut Vec<Line>; 2],
) {
    let [partials, squares] = totals;
    widest(
        #[inline(always)]
        || {
            for (at, ((sums, partials), squares)) in
                sums.iter().zip(partials).zip(squares).enumerate()
            {
                let mut weights = [terms; PANEL];
                if let Some((now, then)) = &mut counts {
                    for (lane, weight) in weights.iter_mut().enumerate() {
                        *weight = now[at].0[lane] - then[at].0[lane];
                    }
                    then[at] = now[at];
                }
                for (lane, (weight, sum)) in weights.into_iter().zip(sums.0).enumerate() {
                    partials.0[lane] += weight * sum;
                    squares.0[lane] += weight * sum * sum;
                }
            }
        },
    );
}

/// Adds some terms of a block's product to its sums.
struct Multiply<'a> {
    a: &'a [[f64; DEPTH]],
    b: &'a [Line],
    terms: Range<usize>,
    sums: &'a mut [Line],
}

impl WithSimd for Multiply<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The sums of a strip take three quarters of the registers.
        if S::REGISTER_COUNT >= 32 { self.run::<S, 4>(simd) } else { self.run::<S, 2>(simd) }
    }
}

impl Multiply<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        let Self { a, b, terms, sums } = self;
        for (b, sums) in b.as_chunks::<DEPTH>().0.iter().zip(sums.chunks_mut(a.len())) {
            for (a, sums) in a.as_chunks::<STRIP>().0.iter().zip(sums.as_chunks_mut::<STRIP>().0) {
                for first in (0..PANEL / S::F64_LANES).step_by(VECTORS) {
                    let mut held = [[simd.splat_f64s(0.0); VECTORS]; STRIP];
                    for (held, sums) in held.iter_mut().zip(&*sums) {
                        held.copy_from_slice(&S::as_simd_f64s(&sums.0).0[first..first + VECTORS]);
                    }
                    for term in terms.start..terms.end.min(DEPTH) {
                        let b = &S::as_simd_f64s(&b[term].0).0[first..first + VECTORS];
                        for (held, a) in held.iter_mut().zip(a) {
                            let a = simd.splat_f64s(a[term]);
                            for (held, &b) in held.iter_mut().zip(b) {
                                *held = simd.mul_add_e_f64s(a, b, *held);
                            }
                        }
                    }
                    for (held, sums) in held.iter().zip(&mut *sums) {
                        S::as_mut_simd_f64s(&mut sums.0).0[first..first + VECTORS]
                            .copy_from_slice(held);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sum_is_the_plain_one_in_order() {
        let factor = |at: usize, zeros| {
            let x = libm::sinf(at as f32 * 1.7) * libm::exp2f((at % 23) as f32 - 11.0);
            if zeros && at % 5 < 2 { 0.0 } else { x }
        };
        let wanted =
            Wanted { magnitude: true, squares: true, walk: true, raised: Some([0.01, 0.5]) };
        for ([m, k, n], has_zeros) in [
            ([7, 1, 1], false),
            ([13, 127, 161], true),
            ([570, 70, 3], false),
            ([5, 4_100, 33], true),
        ] {
            let a = Vec::from_iter((0..m * k).map(|at| factor(at + 1, has_zeros)));
            let b = |matrix: usize, term: usize, col: usize| {
                factor(3 * ((matrix * k + term) * n + col) + 1, has_zeros)
            };
            let matrices = &Vec::from_iter((0..m).map(|row| usize::from(row % 200 > 2)));
            let blocked = Blocked { a: &a, b: Panels::new([2, k, n], b), matrices, has_zeros };
            for (at, found) in blocked.each(wanted, |at, moments| (at, moments)) {
                let (row, mut due) = (at / n, Moments::default());
                for term in 0..k {
                    let [x, y] = [a[row * k + term], b(matrices[row], term, at % n)].map(f64::from);
                    due.sum += x * y;
                    if x * y != 0.0 {
                        (due.nonzero, due.magnitude) =
                            (due.nonzero + 1.0, due.magnitude + (x * y).abs());
                        due.raised += x.abs().max(0.01) * y.abs().max(0.5);
                        due.squares += (x * y).powi(2);
                        due.forward =
                            [due.forward[0] + due.sum, due.forward[1] + due.sum * due.sum];
                    }
                }
                assert_eq!(
                    [found.sum, found.nonzero, found.magnitude],
                    [due.sum, due.nonzero, due.magnitude]
                );
                assert!((found.raised - due.raised).abs() <= 1e-12 * due.raised);
                assert!((found.squares - due.squares).abs() <= 1e-6 * due.squares);
                if k < 2 * LOOKS {
                    assert_eq!(found.forward, due.forward);
                } else {
                    let unseen = (found.forward[1] - due.forward[1]).abs();
                    assert!(
                        unseen <= 0.1 * due.forward[1] + 128.0 * due.squares,
                        "{found:?} {due:?}"
                    );
                }
            }
        }
    }
}
