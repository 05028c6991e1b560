//! Ops along the last axis. Each lane takes one row, so every sum keeps its order.

use congruence_numerics::Call;
use congruence_schema::Op;
use pulp::{Arch, Simd};

use super::lanes::{Lanes, WIDEST};
use super::parts::{self, Fill};

pub(super) fn run(arch: Arch, call: &Call, out: &mut [f32]) {
    let [rows, cols] = call.numbers(["rows", "cols"]);
    let kernel = Rows { call, cols, outputs_per_row: out.len() / rows };
    let rows_per_part = parts::whole(WIDEST * cols) / cols;
    parts::fill(arch, &kernel, out, rows_per_part * kernel.outputs_per_row);
}

struct Rows<'a> {
    call: &'a Call,
    cols: usize,
    outputs_per_row: usize,
}

impl Fill for Rows<'_> {
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]) {
        let &Self { call, cols, outputs_per_row } = self;
        let mut columns = vec![Lanes::splat(simd, 0.0); cols];
        for (block, out) in out.chunks_mut(S::F32_LANES * outputs_per_row).enumerate() {
            let first = (start / outputs_per_row + block * S::F32_LANES) * cols;
            let x = &call.floats("x")[first..];
            for (col, column) in columns.iter_mut().enumerate() {
                *column = Lanes::load_every(simd, &x[col..], cols);
            }
            match call.op() {
                Op::ReduceSum => columns[0] = sum(&columns),
                Op::ReduceMean => columns[0] = sum(&columns) / cols as f32,
                Op::ReduceMax => columns[0] = max(&columns),
                Op::Softmax => softmax(simd, &mut columns, call.optional_floats("mask"), first),
                Op::LayerNorm => {
                    let mean = sum(&columns) / cols as f32;
                    normalise(call, &mut columns, mean);
                }
                Op::RmsNorm => normalise(call, &mut columns, Lanes::splat(simd, 0.0)),
                other => unreachable!("{other} does not work along rows"),
            }
            for (col, column) in columns[..outputs_per_row].iter().enumerate() {
                column.store_every(&mut out[col..], outputs_per_row);
            }
        }
    }
}

#[inline(always)]
fn sum<S: Simd>(columns: &[Lanes<S>]) -> Lanes<S> {
    let mut sum = columns[0].all(0.0);
    for &column in columns {
        sum = sum + column;
    }
    sum
}

#[inline(always)]
fn max<S: Simd>(columns: &[Lanes<S>]) -> Lanes<S> {
    let mut max = columns[0];
    for &column in columns {
        max = max.larger(column);
    }
    max
}

/// `first` is the position in x of the first lane's row.
#[inline(always)]
fn softmax<S: Simd>(simd: S, columns: &mut [Lanes<S>], mask: Option<&[f32]>, first: usize) {
    let cols = columns.len();
    if let Some(mask) = mask {
        for (col, column) in columns.iter_mut().enumerate() {
            *column = *column
                + Lanes::gather(simd, |lane| mask[(first + lane * cols + col) % mask.len()]);
        }
    }
    let peak = max(columns);
    for column in columns.iter_mut() {
        *column = (*column - peak).exp();
    }
    let total = sum(columns);
    for column in columns {
        *column = *column / total;
    }
}

#[inline(always)]
fn normalise<S: Simd>(call: &Call, columns: &mut [Lanes<S>], centre: Lanes<S>) {
    let mut squares = centre.all(0.0);
    for column in columns.iter_mut() {
        *column = *column - centre;
        squares = squares + *column * *column;
    }
    let spread = (squares / columns.len() as f32 + call.real("eps")).sqrt();
    let (weight, bias) = (call.optional_floats("weight"), call.optional_floats("bias"));
    for (col, column) in columns.iter_mut().enumerate() {
        // Times 1 and plus −0 change no bit, not even a zero's sign.
        let (weight, bias) =
            (weight.map_or(1.0, |all| all[col]), bias.map_or(-0.0, |all| all[col]));
        *column = *column / spread * weight + bias;
    }
}
