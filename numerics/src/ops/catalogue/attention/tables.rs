//! k and v, laid out so that one query meets many keys, or many columns, at a time.

use crate::Call;
use crate::float::blocked::{PANEL, Panels};
use crate::float::simd::widest;

/// The row of a sink, which has no value.
pub(super) const NO_ROW: usize = usize::MAX;

pub(super) struct Tables {
    /// Each row of k is a column.
    keys: Panels<f32>,
    /// The sum of each key's sizes, and one for each of its elements.
    pub key_sizes: Vec<f64>,
    keys_have_zeros: bool,
    values: Panels<f32>,
}

impl Tables {
    pub(super) fn of(call: &Call) -> Self {
        let ([dim, dim_v], [k, v]) =
            (call.numbers(["dim", "dim_v"]), ["k", "v"].map(|it| call.floats(it)));
        let rows = k.len() / dim;
        Self {
            keys: Panels::new([1, dim, rows], |_, term, key| k[key * dim + term]),
            key_sizes: k.chunks(dim).map(size).collect(),
            keys_have_zeros: k.contains(&0.0),
            values: Panels::new([1, rows, dim_v], |_, key, col| v[key * dim_v + col]),
        }
    }

    /// How many terms of a query's product with each of these rows of k are not zero.
    pub(super) fn counts(&self, q: &[f32], rows: &[usize]) -> Vec<f64> {
        if !self.has_zeros(q) {
            return vec![q.len() as f64; rows.len()];
        }
        let [counts] = self.dots(q, rows, |[count], q, k| [count + f64::from(q * k != 0.0)]);
        counts
    }

    /// Whether any of those terms may be zero.
    pub(super) fn has_zeros(&self, q: &[f32]) -> bool {
        self.keys_have_zeros || q.contains(&0.0)
    }

    /// Some sums over those terms. `step` takes in the two factors of one.
    #[inline(always)]
    pub(super) fn dots<const N: usize>(
        &self,
        q: &[f32],
        rows: &[usize],
        step: impl Fn([f64; N], f64, f64) -> [f64; N],
    ) -> [Vec<f64>; N] {
        let mut all = std::array::from_fn(|_| Vec::with_capacity(rows.len() + 1));
        for rows in rows.chunk_by(|&a, &b| b == a + 1 && b % PANEL != 0) {
            let panel = self.keys.panel(0, rows[0]);
            let sums = widest(
                #[inline(always)]
                || {
                    let mut sums = [[0.0; PANEL]; N];
                    for (&q, line) in q.iter().zip(panel) {
                        each_lane(&mut sums, |held, lane| step(held, q.into(), line[lane].into()));
                    }
                    sums
                },
            );
            for (all, sums) in all.iter_mut().zip(&sums) {
                all.extend_from_slice(&sums[rows[0] % PANEL..][..rows.len()]);
            }
        }
        all
    }

    /// Some figures of a panel of the columns of v, from one on. `lists` have each key's share of the work, and
    /// those that `counts` picks take part. `step` takes in one key's element, and is given that share and the
    /// column's place in the panel.
    #[inline(always)]
    pub(super) fn columns<const N: usize, const M: usize>(
        &self,
        first: usize,
        (rows, lists): (&[usize], [&[f64]; M]),
        counts: impl Fn([f64; M]) -> bool,
        step: impl Fn([f64; N], [f64; M], usize, f64) -> [f64; N],
    ) -> [[f64; PANEL]; N] {
        let panel = self.values.panel(0, first);
        widest(
            #[inline(always)]
            || {
                let (mut figures, mut lists, rows, panel) = ([[0.0; PANEL]; N], lists, rows, panel);
                for list in &mut lists {
                    *list = &list[..rows.len()];
                }
                for (at, &row) in rows.iter().enumerate() {
                    let mut key = [0.0; M];
                    for which in 0..M {
                        key[which] = lists[which][at];
                    }
                    if counts(key) {
                        let line = panel.get(row).unwrap_or(&[0.0; PANEL]);
                        each_lane(&mut figures, |held, lane| {
                            step(held, key, lane, line[lane].into())
                        });
                    }
                }
                figures
            },
        )
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "plain loops are the ones that are vectorised")]
fn each_lane<const N: usize, const LANES: usize>(
    figures: &mut [[f64; LANES]; N],
    step: impl Fn([f64; N], usize) -> [f64; N],
) {
    for lane in 0..LANES {
        let mut held = [0.0; N];
        for which in 0..N {
            held[which] = figures[which][lane];
        }
        held = step(held, lane);
        for which in 0..N {
            figures[which][lane] = held[which];
        }
    }
}

pub(super) fn size(row: &[f32]) -> f64 {
    row.iter().map(|&x| f64::from(x.abs())).sum::<f64>() + row.len() as f64
}
