//! What Winograd's algorithm adds to the error of a 3x3 convolution.
//!
//! Its transforms mix a whole tile of the image, so an output also carries the roundings of pixels that
//! its own window does not cover.

use rayon::prelude::*;

use crate::float::bound::ROUNDOFF;
use crate::{Call, Op};

/// How far a tile of F(4x4, 3x3), the largest that libraries use in f32, reaches from a window's centre.
const REACH: usize = 4;

/// The standard deviation that its transforms give, in roundings of a typical sum over the tile.
const ROUNDINGS: f64 = 32.0;

/// For each output, unless no library computes this call so.
pub(super) fn deviations(call: &Call) -> Option<Vec<f64>> {
    let is_dense = ["stride", "dilation"].iter().all(|it| call.find_number(it) == Some(1));
    (call.op() == Op::Conv2d && is_dense && call.shape("weight")[2..] == [3, 3]).then_some(())?;
    let [above, left, members, per_group] =
        call.numbers(["padding_height", "padding_width", "group_channels", "group_out_channels"]);
    let [channels, height, width] = call.numbers(["channels", "height", "width"]);
    let [filters, down, across] = call.numbers(["out_channels", "out_height", "out_width"]);
    let square = |x: &f32| if x.is_finite() { f64::from(*x).powi(2) } else { 0.0 };

    // The mean square of each plane of x around each output.
    let around = |place: usize, (length, padding): (usize, usize)| {
        (place + 1).saturating_sub(padding + REACH).min(length)
            ..(place + 2 + REACH).saturating_sub(padding).min(length)
    };
    let energy = |plane: &[f32]| {
        let row_sum =
            |row: &[f32], col| row[around(col, (width, left))].iter().map(square).sum::<f64>();
        let row_sums = |row: &[f32]| Vec::from_iter((0..across).map(|col| row_sum(row, col)));
        let rows: Vec<Vec<f64>> = plane.chunks(width).map(row_sums).collect();
        let mean = |at: usize| {
            let (near, col) = (around(at / across, (height, above)), at % across);
            let count = (near.len() * around(col, (width, left)).len()).max(1);
            rows[near].iter().map(|row| row[col]).sum::<f64>() / count as f64
        };
        Vec::from_iter((0..down * across).map(mean))
    };
    let energies: Vec<Vec<f64>> = call.floats("x").par_chunks(height * width).map(energy).collect();
    let gains: Vec<f64> =
        call.floats("weight").chunks(9).map(|it| it.iter().map(square).sum()).collect();

    let mut all = vec![0.0; call.output_len()];
    all.par_chunks_mut(down * across).enumerate().for_each(|(plane, sums)| {
        let (image, filter) = (plane / filters, plane % filters);
        let planes = &energies[image * channels + filter / per_group * members..];
        for (energies, gain) in planes.iter().zip(&gains[filter * members..][..members]) {
            sums.iter_mut().zip(energies).for_each(|(sum, energy)| *sum += energy * gain);
        }
        sums.iter_mut().for_each(|sum| *sum = ROUNDINGS * ROUNDOFF * f64::sqrt(*sum));
    });
    Some(all)
}
