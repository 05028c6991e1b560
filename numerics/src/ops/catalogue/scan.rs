//! Scans, in which each result builds on the one before it.

use congruence_schema::Suite::{self, Ragged, Special};

use super::reduce::factors;
use super::{AXIS, Definition, Rounds, rows};
use crate::draw::{Fill, Lines, Template, few_nightly, few_quick};
use crate::float::{Noise, PartialSums, WideSum};
use crate::{Attribute, Call};

/// The errors along a row are one random walk, so none averages out. Each may be this many deviations.
const DEVIATIONS: f64 = 8.0;

const SCAN: Definition = Definition {
    domain: "scan",
    inputs: &["x[rows..., cols]"],
    outputs: &["out[rows..., cols]"],
    attributes: &[AXIS],
    quiet: &["axis"],
    rounds: Rounds::Never,
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "cumsum",
        meaning: "The sum of each element and all before it along an axis.",
        formula: "var total = 0.0
            for cols { total = total + x; out = total }",
        look_alikes: &[
            (
                "leaves each element out of its own sum",
                "total = total + x; out = total => out = total; total = total + x",
            ),
            ("starts again every 32 elements", "total + x => where(@cols % 32 == 0, x, total + x)"),
            (
                "starts again every 256 elements",
                "total + x => where(@cols % 256 == 0, x, total + x)",
            ),
        ],
        truth: Some(|call, _| running(call, WideSum::with, WideSum::as_sum)),
        noise: Some(|call, _| {
            running(call, PartialSums::with, |sums| {
                let Noise { spread, drift, .. } = sums.noise(false);
                Noise::new(0.0, DEVIATIONS * spread + drift)
            })
        }),
        quick: || {
            let more =
                vec![rows::plain(Ragged, 7, 2_049), rows::along_middle(Ragged, [3, 19, 35], 0.0)];
            [few_quick(rows::plain), more].concat()
        },
        nightly: || few_nightly(rows::plain),
        ..SCAN
    },
    Definition {
        name: "cumprod",
        meaning: "The product of each element and all before it along an axis.",
        formula: "var product = 1.0
            for cols { product = product * x; out = product }",
        look_alikes: &[(
            "leaves each element out of its own product",
            "product = product * x; out = product => out = product; product = product * x",
        )],
        quick: || few_quick(factors),
        nightly: || few_nightly(factors),
        ..SCAN
    },
    Definition {
        name: "selective_scan",
        meaning: "Mamba's scan: state = exp(delta · a) · state + delta · b · u, and out = (c · state + d · u) · silu(z).",
        inputs: &[
            "u[batch, channels, length]",
            "delta[batch, channels, length]",
            "a[channels, states]: float32",
            "b[batch, states, length]",
            "c[batch, states, length]",
            "d?[channels]: float32",
            "z?[batch, channels, length]",
            "delta_bias?[channels]: float32",
        ],
        outputs: &["out[batch, channels, length]"],
        scratch: &["history[batch, channels, states, length]"],
        attributes: &[Attribute::switch("delta_softplus", false)],
        formula: "step = where(delta_softplus, softplus(delta + delta_bias), delta + delta_bias)
            var state = 0.0
            for length {
                state = exp(step * a) * state + step * u * b
                history = state
            }
            y = sum(history * c, states) + where(exists(d), d * u, 0)
            out = where(exists(z), y * silu(z), y)",
        look_alikes: &[
            ("leaves delta out of the input's term", "step * u * b => u * b"),
            (
                "reads the state before it is updated",
                "state = exp => before = state; state = exp
                history = state => history = before",
            ),
            (
                "loses the state every 64 steps",
                "* state + => * where(@length % 64 == 0, 0, state) +",
            ),
        ],
        quick: || {
            let whole = scan(Ragged, 9, 131)
                .filled("d", &[9], Fill::Uniform(-2.0, 2.0))
                .input("z", &[2, 9, 131]);
            let whole = whole
                .filled("delta_bias", &[9], Fill::Uniform(0.0, 0.5))
                .attribute("delta_softplus", true);
            [few_quick(|suite, channels, length| scan(suite, channels / 2, length)), vec![whole]]
                .concat()
        },
        nightly: || few_nightly(scan),
        ..SCAN
    },
];

/// A result for each element, from what has been gathered of its row up to there.
fn running<S: Copy + Default, T: Send>(
    call: &Call,
    with: fn(S, f64) -> S,
    result: fn(S) -> T,
) -> Vec<T> {
    rows::each(call, |_, row| {
        let step = |so_far: &mut S, x| {
            *so_far = with(*so_far, x);
            Some(result(*so_far))
        };
        rows::widened(row).scan(S::default(), step).collect()
    })
}

fn scan(suite: Suite, channels: usize, length: usize) -> Template {
    let (signal, states) = ([2, channels, length], [2, 5, length]);
    let others = if suite == Special { Fill::FINITE } else { Fill::STANDARD };
    Template::new(suite)
        .terms("u", &signal, Lines::of(length))
        .filled("delta", &signal, Fill::Uniform(0.01, 0.5))
        .filled("a", &[channels, 5], Fill::Uniform(-2.0, -0.05))
        .filled("b", &states, others)
        .filled("c", &states, others)
}
