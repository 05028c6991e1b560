//! Tracks that are mixtures: of several models of motion, or of particles.

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special, Wide};

use super::{Definition, SQUARE, TRACKING, nightly, quick, tracks};
use crate::draw::{Fill, Stream, Template, VALUE_SUITES};
use crate::float::ROUNDOFF;
use crate::ops::row::Row;
use crate::{Call, Tensor};

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "imm_mix",
        meaning: "The state and covariance from which each model of an interacting multiple model filter starts, and its predicted probability. transition[i, j] is the chance of going from model i to j.",
        inputs: &["x[rows..., modes, n]", "p[rows..., modes, n, m]", "probabilities[rows..., modes]", "transition[before, modes]"],
        outputs: &["state[rows..., modes, n]", "covariance[rows..., modes, n, m]", "predicted[rows..., modes]"],
        scratch: &["shares[rows..., before, modes]", "mixed[rows..., modes, n]"],
        sizes: &[("others", "modes")],
        requires: &[SQUARE, ("before == modes", "transition must be {modes} by {modes}, not {before} by {modes}")],
        formula: "total = sum(transition[@others, @modes] * probabilities[@rows, @others], others)
            shares = transition * probabilities[@rows, @before] / total
            mixed = sum(shares * x[@rows, @before, @n], before)
            state = mixed
            spread = (x[@rows, @before, @n] - mixed) * (x[@rows, @before, @m] - mixed[@rows, @modes, @m])
            covariance = sum(shares * (p[@rows, @before, @n, @m] + spread), before)
            predicted = total",
        look_alikes: &[
            ("leaves out the spread of the states", "+ spread => + 0 * spread"),
            ("takes the transpose of transition", "transition[@others, @modes] => transition[@modes, @others]
                = transition * => = transition[@modes, @before] *"),
            ("does not divide the shares by their sum", "/ total => / 1"),
        ],
        row: Some(|call| Row::last(call, &["x"], 2).and(Row::last(call, &["p"], 3)).and(Row::last(call, &["probabilities"], 1))),
        quick: || quick(interacting),
        nightly: || nightly(interacting),
        ..TRACKING
    },
    Definition {
        name: "resample_particles",
        meaning: "Systematic resampling: index i is of the first particle whose running weight is over (i + offset) / n of the whole. The effective sample size is (Σ w)² / Σ w². The weights need not sum to 1.",
        inputs: &["weights[rows..., n]", "offset[rows...]: float32"],
        outputs: &["indices[rows..., n]: int32", "effective_size[rows...]"],
        scratch: &["running[rows..., n]"],
        sizes: &[("halvings", "24"), ("terms", "n")],
        requires: &[("n <= 8388608", "there are at most 8,388,608 particles, not {n}")],
        formula: "var running = 0.0
            var lost = 0.0
            for n {
                before = running[@rows, @n - 1]
                step = weights + lost
                running = where(weights > 0, max(before, before + step), before)
                lost = step - (running - before)
            }
            whole_weight = running[@rows, n - 1]
            tooth = (@n + offset) / n * whole_weight
            var low = 0
            var high = n - 1
            for halvings {
                middle = (low + high) // 2
                is_past = running[@rows, middle] > tooth or running[@rows, middle] == whole_weight
                low = where(is_past, low, middle + 1)
                high = where(is_past, middle, high)
            }
            indices = high
            effective_size = square(sum(weights[@rows, @terms], terms)) / sum(square(weights[@rows, @terms]), terms)",
        look_alikes: &[
            ("starts every comb at the middle of a step", "@n + offset => @n + 0.5 + 0 * offset"),
            ("takes the weights to sum to 1", "/ n * whole_weight => / n"),
            ("gives the effective size as a share of n", "effective_size = => effective_size = 1.0 / n *"),
        ],
        check,
        right_answers: Some(right_indices),
        ties: Some(["take neighbouring particles, where a tooth of the comb is within rounding of a running weight", "Either is right. To have the same indices, sum the weights from first to last, with Kahan's compensation."]),
        row: Some(|call| Row::last(call, &["weights"], 1).and(Row::last(call, &["offset"], 0))),
        quick: || vec![particles(Normal, 8, 256), particles(Ragged, 15, 67)],
        nightly: || [particles(Ragged, 1_001, 3), particles(Ragged, 2, 2_049)].into_iter().chain(VALUE_SUITES.map(|suite| particles(suite, 31, 33))).collect(),
        ..TRACKING
    },
];

fn check(call: &Call) -> Result<(), String> {
    let is_fit = |row: &[f32]| {
        row.iter().all(|it| (0.0..=1e15).contains(it)) && row.iter().any(|&it| it >= 1e-15)
    };
    if let Some(row) =
        call.floats("weights").chunks(call.numbers(["n"])[0]).position(|row| !is_fit(row))
    {
        return Err(format!(
            "weights must be from 0 to 1e15 with one of 1e-15 or more, and those of row {row} are not"
        ));
    }
    match call.floats("offset").iter().find(|it| !(0.0..1.0).contains(*it)) {
        Some(offset) => Err(format!("offset must be from 0 up to 1, not {offset}")),
        None => Ok(()),
    }
}

/// An index is right if its tooth of the comb falls on its particle, to within the roundings of the running sum.
/// One that has no weight is never right.
fn right_indices(call: &Call, indices: &Tensor, _: &Tensor) -> Vec<bool> {
    let ([n], offsets) = (call.numbers(["n"]), call.floats("offset"));
    let of_row = |(row, weights): (usize, &[f32])| {
        let add = |sum: &mut f64, &weight: &f32| {
            *sum += f64::from(weight);
            Some(*sum)
        };
        let running = Vec::from_iter([0.0].iter().chain(weights).scan(0.0, add));
        let doubt = running[n] * ROUNDOFF * (8.0 + 4.0 * (n as f64).sqrt());
        let is_right = |at: usize| {
            let (tooth, index) = (
                (at as f64 + f64::from(offsets[row])) / n as f64 * running[n],
                indices.value(row * n + at),
            );
            let ends = running
                .get(index as usize..)
                .and_then(<[f64]>::first_chunk)
                .filter(|_| index >= 0.0);
            ends.is_some_and(|&[low, high]| {
                weights[index as usize] > 0.0 && low - doubt <= tooth && tooth <= high + doubt
            })
        };
        Vec::from_iter((0..n).map(is_right))
    };
    call.floats("weights").chunks(n).enumerate().flat_map(of_row).collect()
}

/// Rows of this length that each sum to 1.
fn chances(stream: &mut Stream, len: usize, count: usize) -> Vec<f64> {
    let drawn = Vec::from_iter((0..count).map(|_| libm::exp(stream.sample())));
    drawn.chunks(len).flat_map(|row| row.iter().map(|it| it / row.iter().sum::<f64>())).collect()
}

fn interacting(suite: Suite, rows: usize, n: usize) -> Template {
    let (modes, fill) =
        (2 + n % 3, Fill::Sized(|stream, numbers, count| chances(stream, numbers("modes"), count)));
    let rows = rows.div_ceil(modes);
    tracks(suite, &[rows, modes, n]).filled("probabilities", &[rows, modes], fill).filled(
        "transition",
        &[modes, modes],
        fill,
    )
}

fn particles(suite: Suite, rows: usize, n: usize) -> Template {
    let weights = match suite {
        // One particle has nearly all.
        Wide => Fill::Each(|stream, _| stream.power_of_two(-14..=10)),
        Special => Fill::Sized(|stream, numbers, count| {
            let n = numbers("n");
            (0..count)
                .map(|at| if at % n == n / 2 { 1.0 } else { stream.pick(&[0.0, 0.0, 0.5, 1.0]) })
                .collect()
        }),
        Cancelling => Fill::Each(|stream, _| stream.near_one()),
        _ => Fill::LogNormal { deviation: 1.0 },
    };
    let offsets = if suite == Special {
        Fill::Each(|stream, _| stream.pick(&[0.0, 0.5, 1.0 - ROUNDOFF]))
    } else {
        Fill::Uniform(0.0, 0.999)
    };
    Template::new(suite).filled("weights", &[rows, n], weights).filled("offset", &[rows], offsets)
}
