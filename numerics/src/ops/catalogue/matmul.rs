//! Matrix products. Each output sums its products in order of k, then adds its bias.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse};

use super::{Definition, Inputs, Rounds};
use crate::draw::{
    EDGES, Fill, Lines, Template, VALUE_SUITES, edge_pairs, over_two_axes, populous,
};
use crate::float::Dots;
use crate::{Attribute, Call, Kind, Truth};

const PRODUCT: Definition = Definition {
    domain: "matrix product",
    outputs: &["out[m, n]"],
    label: &["m", "k", "n"],
    prepare: fold_leading_axes,
    truth: Some(|call, rules| Product::of(call).truth(rules)),
    noise: Some(|call, rules| Product::of(call).noise(rules, call.has_narrow_factors())),
    rounds: Rounds::BeforeBias,
    order_blind: |call| Product::of(call).order_blind(),
    ..Definition::DEFAULT
};

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "matmul",
        meaning: "a [m, k] times b [k, n], plus bias [n]. With transpose_b, b is [n, k].",
        inputs: &["a[m, k]", "b[k, n] or [n, k] if transpose_b", "bias?[n]"],
        attributes: &[Attribute { name: "transpose_b", kind: Kind::Switch { default: false } }],
        formula: "sum(a * b) + bias",
        quick: || {
            vec![
                template(Normal, [64, 64, 64]),
                template(Normal, [256, 256, 256]),
                template(Normal, [512, 512, 512]).only(Dtype::Float32),
                transposing(Normal, [4, 32, 64]).input("bias", &[64]).only(Dtype::Float32),
                template(Ragged, [33, 257, 65]).input("bias", &[65]),
                template(Ragged, [1, 255, 1_025]),
                transposing(Ragged, [67, 17, 31]),
                template(Sparse, [33, 2_049, 35]),
            ]
        },
        nightly: || {
            let plain = nightly_sizes().map(|(suite, size)| template(suite, size));
            let long = [MODEL_SIZE, (Ragged, [1, 2_049, 1_027])].into_iter();
            let transposed = long.chain(VALUE_SUITES.map(|suite| (suite, [39, 67, 35])));
            plain.chain(transposed.map(|(suite, size)| transposing(suite, size))).collect()
        },
        ..PRODUCT
    },
    Definition {
        name: "vecmat",
        meaning: "a [k] times b [k, n].",
        inputs: &["a[k]", "b[k, n]"],
        outputs: &["out[n]"],
        formula: "sum(a * b)",
        label: &["k", "n"],
        prepare: |_| Ok(()),
        quick: || {
            [(Normal, 512, 1_024), (Ragged, 257, 1_025), (Sparse, 2_049, 1_001)]
                .map(|(suite, k, n)| one_row(suite, k, n))
                .into()
        },
        nightly: || {
            let cases = over_two_axes((131, 1_025), |suite, k, n| one_row(suite, k, populous(n)));
            [cases, vec![one_row(Normal, 896, 2_048)]].concat()
        },
        ..PRODUCT
    },
    Definition {
        name: "fused_matmul_bias_relu",
        meaning: "relu(a · b + bias).",
        inputs: &["a[m, k]", "b[k, n]", "bias[n]"],
        formula: "relu(sum(a * b) + bias)",
        truth: Some(|call, rules| {
            let relu = |sum: Truth| sum.through(|x| if x < 0.0 { 0.0 } else { x });
            Product::of(call).truth(rules).into_iter().map(relu).collect()
        }),
        quick: || {
            [(Normal, [256, 256, 256]), (Ragged, [33, 257, 65]), (Sparse, [33, 2_049, 35])]
                .map(|(suite, size)| template(suite, size).input("bias", &size[2..]))
                .into()
        },
        nightly: || {
            // A bias of the usual size would swallow what the products leave.
            let slight = Fill::Normal { mean: 0.0, deviation: 1e-3 };
            let biased = |(suite, size): (Suite, [usize; 3])| {
                template(suite, size).input("bias", &size[2..]).in_suite(Cancelling, "bias", slight)
            };
            nightly_sizes().map(biased).collect()
        },
        ..PRODUCT
    },
];

/// A linear layer takes a batch of sequences as one matrix.
fn fold_leading_axes(inputs: &mut Inputs) -> Result<(), String> {
    if let Some(a) = inputs.get_mut("a")
        && let [_, _, .., k @ (1..)] = *a.shape()
    {
        *a = a.clone().reshaped(&[a.len() / k, k]).expect("the count is unchanged");
    }
    Ok(())
}

struct Product<'a> {
    a: &'a [f32],
    /// b as [n, k], so that both factors of an output are read in order.
    columns: Vec<f32>,
    bias: Option<&'a [f32]>,
    n: usize,
    k: usize,
}

impl<'a> Product<'a> {
    fn of(call: &'a Call) -> Self {
        let ([n, k], b) = (call.numbers(["n", "k"]), call.floats("b"));
        let columns = if call.find_number("transpose_b") == Some(1) {
            b.to_vec()
        } else {
            (0..n * k).map(|at| b[at % k * n + at / k]).collect()
        };
        Self { a: call.floats("a"), columns, bias: call.optional_floats("bias"), n, k }
    }
}

impl Dots for Product<'_> {
    fn count(&self) -> usize {
        self.a.len() / self.k * self.n
    }

    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        let row = &self.a[at / self.n * self.k..][..self.k];
        let column = &self.columns[at % self.n * self.k..][..self.k];
        row.iter().copied().zip(column.iter().copied())
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[at % self.n])
    }
}

/// A few tokens through one projection of a small language model.
const MODEL_SIZE: (Suite, [usize; 3]) = (Normal, [8, 896, 512]);

/// Each of m, k and n takes every edge, and m and n are each 1 once.
fn nightly_sizes() -> impl Iterator<Item = (Suite, [usize; 3])> {
    // Half a turn on, the long sums meet the small outputs.
    let depths = EDGES.into_iter().cycle().skip(EDGES.len() / 2);
    let ragged = edge_pairs().zip(depths).map(|((m, n), k)| [m, k, n]);
    (ragged.chain([[1, 33, 2_047], [1_025, 33, 1]]).map(|size| (Ragged, size)))
        .chain(VALUE_SUITES.map(|suite| (suite, [77, 131, 67])))
        .chain([MODEL_SIZE])
}

fn template(suite: Suite, [m, k, n]: [usize; 3]) -> Template {
    let case = Template::new(suite).terms("a", &[m, k], Lines::of(k));
    case.factors("b", &[k, n], Lines::strided(k, n))
}

/// As a linear layer holds its weight.
fn transposing(suite: Suite, [m, k, n]: [usize; 3]) -> Template {
    Template::new(suite)
        .factors("a", &[m, k], Lines::of(k))
        .terms("b", &[n, k], Lines::of(k))
        .attribute("transpose_b", true)
}

fn one_row(suite: Suite, k: usize, n: usize) -> Template {
    Template::new(suite).factors("a", &[k], Lines::of(k)).terms("b", &[k, n], Lines::strided(k, n))
}
