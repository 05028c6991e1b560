//! The rounding noise of a norm. A row shares the errors of its variance and of its mean.

use super::{Affine, MOST_MEAN, each_group};
use crate::float::{
    F32_VARIANCE, Noise, PartialSums, RELATIVE_VARIANCE, ROUNDOFF, Rules, UNDERFLOW,
    rounding_variance,
};
use crate::ops::catalogue::rows;
use crate::{Call, Op};

pub(super) fn of(call: &Call, rules: Rules) -> Vec<Noise> {
    each_group(call, |x, affine| of_row(call, x, affine, rules))
}

fn of_row(call: &Call, x: &[f32], affine: Affine, rules: Rules) -> Vec<Noise> {
    let (count, centres) = (x.len() as f64, call.op() != Op::RmsNorm);
    let sums = PartialSums::of(rows::widened(x).filter(|_| centres));
    let mean = sums.sum / count;
    let squares = PartialSums::of(rows::widened(x).map(|x| (x - mean) * (x - mean)));
    let variance = squares.sum / count + f64::from(call.real("eps"));
    let (inverse, step) = (variance.sqrt().recip(), RELATIVE_VARIANCE * rules.step().powi(2));

    // mean(x²) − mean(x)² magnifies the error of both sums. A running mean rounds at every term.
    let modest_mean = mean.abs().min(MOST_MEAN * variance.sqrt());
    let one_pass = 1.0 + 2.0 * modest_mean * modest_mean / variance;
    let of_mean = (sums.variance() / (count * count)).max(F32_VARIANCE * count * mean * mean / 3.0);
    let of_squares =
        (squares.variance() * one_pass * one_pass + step * squares.squares) / (count * count);
    // Welford's method feeds the error of each running mean into a square.
    let of_variance = (of_squares + 4.0 * of_mean * variance / count) / (variance * variance);
    // Stored are the sum, the mean square, that plus eps, and the root or its reciprocal.
    let scale = (of_variance / 4.0 + 1.75 * step + (2.0 * ROUNDOFF).powi(2)).sqrt();
    let centring = |x| rounding_variance(rules.steps.filter(|_| centres), x);
    // x is on the format's grid, so every x − mean of one binade is rounded alike, by no more than the
    // mean. The row shares that error, and each binade departs from it by as much.
    let alike = rows::widened(x).map(|x| centring(x - mean).min(mean * mean)).sum::<f64>() / count;
    let shift = (of_mean + centring(modest_mean) + alike).sqrt();

    let noise = |(at, x): (usize, f64)| {
        let [weight, bias] = affine(at);
        let (centred, gain) = (x - mean, weight.unwrap_or(1.0));
        let (normal, stored_if) =
            (centred * inverse, |is: bool, x| rounding_variance(rules.steps.filter(|_| is), x));
        let own = (centring(centred).max(alike) * inverse * inverse
            + stored_if(weight.or(bias).is_some(), normal))
            * (gain * gain)
            + stored_if(weight.and(bias).is_some(), normal * gain);
        // Kernels also compute x·a + b, which rounds both products before they cancel.
        let size = (x.abs() + mean.abs()) * (inverse * gain).abs() + bias.unwrap_or(0.0).abs();
        let own = own + 2.0 * F32_VARIANCE * size * size;
        let drift = ROUNDOFF * size
            + UNDERFLOW * (8.0 * (1.0 + inverse) * (1.0 + gain.abs()) + x.abs() + mean.abs());
        Noise { shared: [normal * gain * scale, inverse * gain * shift], ..Noise::new(own, drift) }
    };
    rows::widened(x).enumerate().map(noise).collect()
}
