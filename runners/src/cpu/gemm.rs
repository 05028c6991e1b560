//! A tiled matrix product, and convolution on top of it.
//!
//! Tiles cut m and n and never k: each accumulator lane runs through the whole of k in order, with
//! a separate multiply and add, so a single row gets the same bits as a row in a batch.

use congruence_numerics::{Call, Op};
use congruence_schema::Variant;
use pulp::{Arch, Simd};

use super::lanes::{Lanes, WIDEST};
use super::parts::{self, Fill};

/// Columns of b that are packed together: two vectors of the widest kind.
const PANEL: usize = 2 * WIDEST;

/// Rows per tile. Four rows by two vectors leaves registers over for b.
const TILE_ROWS: usize = 4;

pub(super) fn matmul(arch: Arch, variant: Variant, call: &Call, out: &mut [f32]) {
    let ([n, k], [a, b]) = (call.numbers(["n", "k"]), ["a", "b"].map(|name| call.floats(name)));
    let (transposed, batch) = (call.find_number("transpose_b") == Some(1), b.len() / (n * k));
    let bias = call.optional_floats("bias").map(Bias::PerColumn);
    let relu = (call.op() == Op::FusedMatmulBiasRelu).then_some(variant);
    for ((a, b), out) in
        a.chunks(a.len() / batch).zip(b.chunks(n * k)).zip(out.chunks_mut(out.len() / batch))
    {
        let part_of_b = |row: usize, first: usize, out: &mut [f32]| match transposed {
            true => out.iter_mut().zip(first..).for_each(|(slot, col)| *slot = b[col * k + row]),
            false => out.copy_from_slice(&b[row * n + first..][..out.len()]),
        };
        Product { a, b: part_of_b, n, k }.multiply(arch, bias, relu, out);
    }
}

/// Whether a convolution has one group, no dilation, and one stride and padding all round.
pub(super) fn is_plain(call: &Call) -> bool {
    matches!(
        ["groups", "dilation", "stride", "padding"].map(|it| call.find_number(it)),
        [Some(1), Some(1), Some(_), Some(_)]
    )
}

/// Each image is the product of the filters and its patches, which are gathered panel by panel.
pub(super) fn convolve(arch: Arch, call: &Call, out: &mut [f32]) {
    let [channels, height, width, stride, padding] =
        call.numbers(["channels", "height", "width", "stride", "padding"]);
    let [filters, out_height, out_width, tall, wide] =
        call.numbers(["out_channels", "out_height", "out_width", "kernel_height", "kernel_width"]);
    // An image is a volume of one slice, with no padding in depth.
    let [depth, out_depth, deep] =
        ["depth", "out_depth", "kernel_depth"].map(|name| call.find_number(name).unwrap_or(1));
    let front = if call.op() == Op::Conv3d { padding } else { 0 };
    let (area, taps) = (out_height * out_width, tall * wide);
    let (n, k) = (out_depth * area, channels * deep * taps);
    let images = call.floats("x").chunks(channels * depth * height * width);
    for (image, out) in images.zip(out.chunks_mut(filters * n)) {
        let patches = |tap: usize, first: usize, out: &mut [f32]| {
            let (channel, within) =
                (tap / (deep * taps), [tap / taps % deep, tap % taps / wide, tap % wide]);
            let mut place = [first / area, first % area / out_width, first % out_width];
            for slot in out {
                // Before the image's start wraps around, and so is past its end too.
                let [z, y, x] = [0, 1, 2].map(|axis| {
                    (place[axis] * stride + within[axis]).wrapping_sub(if axis == 0 {
                        front
                    } else {
                        padding
                    })
                });
                let is_inside = z < depth && y < height && x < width;
                *slot = if is_inside {
                    image[((channel * depth + z) * height + y) * width + x]
                } else {
                    0.0
                };
                place = match place {
                    [z, y, x] if x + 1 < out_width => [z, y, x + 1],
                    [z, y, _] if y + 1 < out_height => [z, y + 1, 0],
                    [z, ..] => [z + 1, 0, 0],
                };
            }
        };
        let bias = call.optional_floats("bias").map(Bias::PerRow);
        Product { a: call.floats("weight"), b: patches, n, k }.multiply(arch, bias, None, out);
    }
}

#[derive(Clone, Copy)]
enum Bias<'a> {
    PerRow(&'a [f32]),
    PerColumn(&'a [f32]),
}

/// a [m, k] times b [k, n], of which a function copies out a row from some column on.
struct Product<'a, B> {
    a: &'a [f32],
    b: B,
    n: usize,
    k: usize,
}

impl<B: Fn(usize, usize, &mut [f32]) + Sync> Product<'_, B> {
    fn multiply(&self, arch: Arch, bias: Option<Bias>, relu: Option<Variant>, out: &mut [f32]) {
        // Threads take whole panels, so that there is work to share even when m is 1.
        let (n, panel_length) = (self.n, out.len() / self.n * PANEL);
        let mut panels = vec![0.0; n.div_ceil(PANEL) * panel_length];
        parts::fill(arch, self, &mut panels, panel_length);
        let finish = Finish { panels: &panels, panel_length, n, bias, relu };
        parts::fill(arch, &finish, out, parts::whole(n));
    }
}

/// Fills one panel of the product, as [m, PANEL].
impl<B: Fn(usize, usize, &mut [f32]) + Sync> Fill for Product<'_, B> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        let first = start / out.len() * PANEL;
        let columns = PANEL.min(self.n - first);
        // Each strip of two vectors' width lies in one piece, so that it can stay in the cache.
        let width = 2 * S::F32_LANES;
        let mut strips = vec![[Lanes::splat(simd, 0.0); 2]; columns.div_ceil(width) * self.k];
        let mut b = [0.0; PANEL];
        for row in 0..self.k {
            (self.b)(row, first, &mut b[..columns]);
            for (strip, b) in strips.chunks_mut(self.k).zip(b.chunks(width)) {
                strip[row] = [Lanes::load(simd, b), Lanes::load(simd, &b[S::F32_LANES..])];
            }
        }
        for (strip, col) in strips.chunks(self.k).zip((0..).step_by(width)) {
            let tiles = self.a.chunks(TILE_ROWS * self.k).zip(out.chunks_mut(TILE_ROWS * PANEL));
            for (a, out) in tiles {
                if a.len() == TILE_ROWS * self.k {
                    tile::<S, TILE_ROWS>(simd, a, strip, &mut out[col..]);
                } else {
                    for (a, out) in a.chunks(self.k).zip(out.chunks_mut(PANEL)) {
                        tile::<S, 1>(simd, a, strip, &mut out[col..]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const ROWS: usize>(simd: S, a: &[f32], b: &[[Lanes<S>; 2]], out: &mut [f32]) {
    // `array::from_fn` may not be inlined, and would hide the lengths that spare the loop its bounds checks.
    let mut rows = [&a[..b.len()]; ROWS];
    for (nth, row) in rows.iter_mut().enumerate() {
        *row = &a[nth * b.len()..][..b.len()];
    }
    let mut sums = [[Lanes::splat(simd, 0.0); 2]; ROWS];
    for step in 0..b.len() {
        let [left, right] = b[step];
        for (sums, a) in sums.iter_mut().zip(&rows) {
            *sums = [sums[0] + left * a[step], sums[1] + right * a[step]];
        }
    }
    for ([left, right], out) in sums.into_iter().zip(out.chunks_mut(PANEL)) {
        left.store(out);
        right.store(&mut out[S::F32_LANES..]);
    }
}

/// Turns panels into rows, applying the bias and the activation.
struct Finish<'a> {
    panels: &'a [f32],
    panel_length: usize,
    n: usize,
    bias: Option<Bias<'a>>,
    /// Whose relu ends the op, if one does.
    relu: Option<Variant>,
}

impl Fill for Finish<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        for (row, out) in (start / self.n..).zip(out.chunks_mut(self.n)) {
            for col in (0..self.n).step_by(S::F32_LANES) {
                let at = col / PANEL * self.panel_length + row * PANEL + col % PANEL;
                let sum = Lanes::load(simd, &self.panels[at..]);
                let biased = match self.bias {
                    Some(Bias::PerRow(bias)) => sum + bias[row],
                    Some(Bias::PerColumn(bias)) => sum + Lanes::load(simd, &bias[col..]),
                    None => sum,
                };
                match self.relu {
                    Some(Variant::Strict) => {
                        biased.clamped(0.0, f32::INFINITY).store(&mut out[col..])
                    }
                    Some(Variant::Native) => biased.each(|x| x.max(0.0)).store(&mut out[col..]),
                    None => biased.store(&mut out[col..]),
                }
            }
        }
    }
}
