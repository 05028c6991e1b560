//! The truth and the noise of matrix products, plain or quantised.

use std::array::from_fn;
use std::borrow::Cow;

use itertools::iproduct;
use rayon::prelude::*;

use crate::float::blocked::{Blocked, Moments, PANEL, Panels, Wanted};
use crate::float::simd::{all, widest};
use crate::float::truncation::fp8_cuts;
use crate::float::{Dots, Factors, Noise, RELATIVE_VARIANCE, ROUNDOFF, Rules};
use crate::ir::each;
use crate::{Attribute, Call, Format, Truth};

/// What a kernel says that it quantises `a` to. The ggml formats have a scale for each block, and the
/// others one for each row.
pub(crate) const ACTIVATIONS: Attribute =
    Attribute::choice("activations", &["none", "q8_0", "q8_1", "q8_k", "int8", "float8_e4m3fn"]);

/// A weight's rounding is shared by its whole column, so it does not average out. It may be this many deviations.
const DEVIATIONS: f64 = 6.0;

pub(super) struct Product<'a> {
    a: Cow<'a, [f32]>,
    /// Each matrix of b as [n, k], so that both factors of an output are read in order.
    columns: Cow<'a, [f32]>,
    /// Which of those each row of a meets.
    matrices: Vec<usize>,
    bias: Option<&'a [f32]>,
    n: usize,
    k: usize,
    /// Whether the weights were decoded from a quantised form.
    is_decoded: bool,
}

/// Each [rows, cols] matrix of a tensor as [cols, rows].
pub(crate) fn transposed(x: &[f32], rows: usize, cols: usize) -> Vec<f32> {
    /// The columns that are read together, which share a line of the cache.
    const TOGETHER: usize = 16;
    let mut out = vec![0.0; x.len()];
    for (x, out) in x.chunks(rows * cols).zip(out.chunks_mut(rows * cols)) {
        let bands = out.par_chunks_mut(TOGETHER * rows).with_min_len(1 + 4096 / rows);
        bands.enumerate().for_each(|(band, out)| {
            // A few rows at a time, since lines that lie a power of two apart evict one another.
            for top in (0..rows).step_by(8) {
                for (out, col) in out.chunks_mut(rows).zip(band * TOGETHER..) {
                    (top..rows.min(top + 8)).for_each(|row| out[row] = x[row * cols + col]);
                }
            }
        });
    }
    out
}

impl<'a> Product<'a> {
    /// The rows of `a` are shared out evenly among the matrices.
    pub(super) fn new(
        a: impl Into<Cow<'a, [f32]>>,
        columns: impl Into<Cow<'a, [f32]>>,
        n: usize,
        k: usize,
    ) -> Self {
        let (a, columns) = (a.into(), columns.into());
        let (rows, count) = (a.len() / k, columns.len() / (n * k));
        let matrices = (0..rows).map(|row| row * count / rows).collect();
        Self { a, columns, matrices, bias: None, n, k, is_decoded: false }
    }

    /// Of a call's `a` and `b`, or of what its scratch tensors hold in their place: first the weights as [n, k].
    pub(super) fn of(call: &'a Call) -> Self {
        let ([n, k], mut decoded) = (call.numbers(["n", "k"]), call.scratch().into_iter());
        let (weights, a) = (decoded.next(), decoded.next());
        let is_decoded = weights.is_some() || call.encoded.is_some();
        let columns = weights.map_or_else(
            || match call.find_number("transpose_b") {
                Some(1) => Cow::from(call.floats("b")),
                _ => transposed(call.floats("b"), k, n).into(),
            },
            Cow::from,
        );
        let mut product =
            Self::new(a.map_or_else(|| call.floats("a").into(), Cow::from), columns, n, k);
        if call.input("ids").is_some() {
            product.matrices = call.wholes("ids").iter().map(|&id| id as usize).collect();
        }
        Self { bias: call.optional_floats("bias"), is_decoded, ..product }
    }

    pub(super) fn truth_of(&self, call: &Call, rules: Rules) -> Vec<Truth> {
        let mut truths = self.truth(rules, call.narrow_factors());
        for (truth, [worst, ..]) in truths.iter_mut().zip(self.quantisation(call, rules)) {
            *truth = truth.widened(worst);
        }
        truths
    }

    pub(super) fn noise_of(&self, call: &Call, rules: Rules) -> Vec<Noise> {
        let decoded = self.is_decoded.then_some(Factors::both(Format::Bf16));
        let mut all = self.noise(rules, call.narrow_factors().or(decoded));
        for (noise, [_, of_a, of_b]) in all.iter_mut().zip(self.quantisation(call, rules)) {
            *noise = Noise { drift: noise.drift + DEVIATIONS * of_b.sqrt(), ..noise.plus(of_a) };
        }
        all
    }

    /// For each output, what quantisation adds: at worst, and as the variances that are due to `a` and to `b`.
    /// A kernel applies its scales in any order, and with 16-bit outputs may decode its weights to 16 bits.
    fn quantisation(&self, call: &Call, rules: Rules) -> Vec<[f64; 3]> {
        let format = call.attributes().get(ACTIVATIONS.name).map(ToString::to_string);
        let format = format.as_deref().filter(|&it| it != "none");
        if format.is_none() && !self.is_decoded {
            return Vec::new();
        }
        let (step, wanted) = (
            4.0 * ROUNDOFF + 2.0 * rules.step(),
            Wanted { magnitude: true, squares: true, ..Wanted::default() },
        );
        let mut all = match self.is_decoded {
            true => self.blocked(wanted, None, |_, _, it, _| {
                [step * it.magnitude, 0.0, RELATIVE_VARIANCE * step * step * it.squares / 2.0]
            }),
            false => vec![[0.0; 3]; self.count()],
        };
        if let Some(format) = format {
            // Both are rounded up, so that the worst case stays one.
            let at_least =
                |x: f64| if f64::from(x as f32) < x { (x as f32).next_up() } else { x as f32 };
            let sizes = |block: &[f32]| {
                // With q8_1, a block's offset meets a sum of a that was taken before the rounding.
                let largest = block.iter().fold(0.0, |most: f32, it| most.max(it.abs()));
                let offset = if format == "q8_1" { f64::from(largest) } else { 0.0 };
                each(block, |b| at_least(f64::from(b).abs() + offset))
            };
            let moves = Product {
                a: each(&self.half_steps(format), at_least).into(),
                columns: self
                    .columns
                    .chunks(self.k)
                    .flat_map(|it| it.chunks(32))
                    .flat_map(sizes)
                    .collect(),
                matrices: self.matrices.clone(),
                ..*self
            };
            let moved =
                moves.blocked(Wanted { magnitude: false, ..wanted }, None, |_, _, it, _| {
                    [it.sum, it.squares / 2.0]
                });
            for ([worst, of_a, _], [most, variance]) in all.iter_mut().zip(moved) {
                (*worst, *of_a) = (*worst + most, variance);
            }
        }
        all
    }

    /// How far quantising to a format may move each element of `a`.
    fn half_steps(&self, format: &str) -> Vec<f64> {
        let block = match format {
            "q8_0" | "q8_1" => 32,
            "q8_k" => 256,
            _ => self.k,
        };
        let of_block = |block: &[f32]| {
            let largest = block.iter().fold(0.0, |most: f64, &it| most.max(it.abs().into()));
            let half = |x: f64| match format {
                "float8_e4m3fn" => Format::E4m3.spacing(448.0 * x / largest) * largest / 896.0,
                // The scale is stored in f16.
                _ => {
                    (largest / 254.0).min(x)
                        + x / largest * 127.0 * Format::F16.spacing(largest / 127.0) / 2.0
                }
            };
            Vec::from_iter(block.iter().map(|x| if *x == 0.0 { 0.0 } else { half(x.abs().into()) }))
        };
        self.a.chunks(self.k).flat_map(|row| row.chunks(block)).flat_map(of_block).collect()
    }

    fn panels(&self) -> Panels<f32> {
        let (&Self { n, k, .. }, columns) = (self, &self.columns[..]);
        Panels::new([columns.len() / (n * k), k, n], |matrix, term, col| {
            columns[(matrix * n + col) * k + term]
        })
    }

    /// The row and the column that meet in one output.
    fn lines(&self, at: usize) -> (&[f32], &[f32]) {
        let (row, col) = (at / self.n, at % self.n);
        (
            &self.a[row * self.k..][..self.k],
            &self.columns[(self.matrices[row] * self.n + col) * self.k..][..self.k],
        )
    }
}

impl Dots for Product<'_> {
    fn count(&self) -> usize {
        self.matrices.len() * self.n
    }

    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        let (row, column) = self.lines(at);
        row.iter().copied().zip(column.iter().copied())
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[at % self.n])
    }

    fn fp8_cuts(&self) -> Vec<[f64; 2]> {
        /// The rows that take one panel while it is in the cache.
        const BAND: usize = 16;
        let (&Self { n, k, .. }, panels) = (self, self.panels());
        let mut all = vec![[0.0; 2]; self.count()];
        all.par_chunks_mut(BAND * n).enumerate().for_each(|(band, out)| {
            for (left, row) in iproduct!((0..n).step_by(PANEL), 0..out.len() / n) {
                let (a, _) = self.lines((band * BAND + row) * n);
                let b = panels.panel(self.matrices[band * BAND + row], left);
                let biases = from_fn(|lane| self.bias(left + lane).map_or(0.0, f64::from));
                let [leans, variances] = widest(
                    #[inline(always)]
                    || {
                        fp8_cuts(
                            k + usize::from(self.bias.is_some()),
                            #[inline(always)]
                            |place| {
                                let Some((&a, b)) = a.get(place).zip(b.get(place)) else {
                                    return biases;
                                };
                                let mut terms = [0.0; PANEL];
                                for (term, &b) in terms.iter_mut().zip(b) {
                                    *term = f64::from(a) * f64::from(b);
                                }
                                terms
                            },
                        )
                    },
                );
                let out = out[row * n..][left..n.min(left + PANEL)].iter_mut();
                out.enumerate().for_each(|(lane, out)| *out = [leans[lane], variances[lane]]);
            }
        });
        all
    }

    fn blocked<T: Copy + Send + Sync>(
        &self,
        wanted: Wanted,
        factors: Option<Factors>,
        finish: impl Fn(usize, usize, Moments, f64) -> T + Sync,
    ) -> Vec<T> {
        let sides = [&self.a[..], &self.columns[..]];
        let has_subnormals = |least: &[f64; 2]| {
            (0..2)
                .any(|side| !all(sides[side], |x| (x == 0.0) | (f64::from(x.abs()) >= least[side])))
        };
        let least = factors.filter(|it| !it.are_fp8()).map(|it| it.0.map(Format::least_normal));
        let raised = least.filter(has_subnormals);
        let blocked = Blocked {
            a: &self.a,
            b: self.panels(),
            matrices: &self.matrices,
            has_zeros: !sides.iter().all(|side| all(side, |x| x != 0.0)),
        };
        blocked.each(Wanted { raised, ..wanted }, |at, moments| {
            // `max` passes over the NaN of a sum that is not finite.
            finish(
                at,
                self.k,
                moments,
                Factors::cuts_of_excess((moments.raised - moments.magnitude).max(0.0)),
            )
        })
    }
}
