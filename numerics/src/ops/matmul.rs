//! Matrix products. Each output sums its products in order of k, then adds its bias.

use congruence_schema::Dtype;
use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Sparse};

use super::{Definition, Geometry};
use crate::draw::{Fill, Lines};
use crate::layout::{EDGES, Layout, VALUE_SUITES, edge_pairs, over_two_axes, populous};
use crate::row::Row;
use crate::sum::Dots;
use crate::{Attribute, Call, Input, Kind, Truth, math};

pub(super) const MATMUL: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b"), Input::optional("bias")],
    attributes: &[Attribute { name: "transpose_b", kind: Kind::Switch }],
    geometry,
    reference: |call| Product::of(call).reference(),
    truth: |call, rules| Product::of(call).truth(rules),
    noise: Some(|call, rules| Product::of(call).noise(rules, call.has_narrow_factors())),
    order_blind: |call| Product::of(call).order_blind(),
    row: |call| Row::last(call, &["a"], 1),
    quick: || {
        vec![
            layout(Normal, [64, 64, 64]),
            layout(Normal, [256, 256, 256]),
            layout(Normal, [512, 512, 512]).only(Dtype::Float32),
            transposing(Normal, [4, 32, 64]).input("bias", &[64]).only(Dtype::Float32),
            layout(Ragged, [33, 257, 65]).input("bias", &[65]),
            layout(Ragged, [1, 255, 1_025]),
            transposing(Ragged, [67, 17, 31]),
            layout(Sparse, [33, 2_049, 35]),
        ]
    },
    nightly: || {
        let mut layouts: Vec<Layout> =
            nightly_sizes().map(|(suite, size)| layout(suite, size)).collect();
        layouts.extend(
            [MODEL_SIZE, (Ragged, [1, 2_049, 1_027])].map(|(suite, size)| transposing(suite, size)),
        );
        layouts.extend(VALUE_SUITES.map(|suite| transposing(suite, [39, 67, 35])));
        layouts
    },
};

pub(super) const VECMAT: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b")],
    attributes: &[],
    geometry: |call| {
        let ([k], [_, n]) = (call.axes("a", ["k"])?, call.axes("b", ["k", "n"])?);
        call.expect_shape("b", &[k, n])?;
        Ok(Geometry { label: Some(vec![k, n]), ..Geometry::new(&[n], &[("n", n), ("k", k)]) })
    },
    row: |_| Row::default(),
    quick: || {
        [(Normal, 512, 1_024), (Ragged, 257, 1_025), (Sparse, 2_049, 1_001)]
            .map(|(suite, k, n)| one_row(suite, k, n))
            .into()
    },
    nightly: || {
        let mut layouts = over_two_axes((131, 1_025), |suite, k, n| one_row(suite, k, populous(n)));
        layouts.push(one_row(Normal, 896, 2_048));
        layouts
    },
    ..MATMUL
};

pub(super) const FUSED_BIAS_RELU: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b"), Input::required("bias")],
    attributes: &[],
    reference: |call| Product::of(call).reference().into_iter().map(math::relu).collect(),
    truth: |call, rules| {
        let relu = |sum: Truth| sum.through(|x| if x < 0.0 { 0.0 } else { x });
        Product::of(call).truth(rules).into_iter().map(relu).collect()
    },
    quick: || {
        [(Normal, [256, 256, 256]), (Ragged, [33, 257, 65]), (Sparse, [33, 2_049, 35])]
            .map(|(suite, size)| layout(suite, size).input("bias", &size[2..]))
            .into()
    },
    nightly: || {
        // A bias of the usual size would swallow what the products leave.
        let slight = Fill::Normal { mean: 0.0, deviation: 1e-3 };
        let biased = |(suite, size): (Suite, [usize; 3])| {
            layout(suite, size).input("bias", &size[2..]).in_suite(Cancelling, "bias", slight)
        };
        nightly_sizes().map(biased).collect()
    },
    ..MATMUL
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let [m, k] = call.axes("a", ["m", "k"])?;
    let [first, second] = call.axes("b", if transposed(call) { ["n", "k"] } else { ["k", "n"] })?;
    let (n, b) = if transposed(call) { (first, [first, k]) } else { (second, [k, second]) };
    call.expect_shape("b", &b)?;
    call.expect_shape("bias", &[n])?;
    let geometry = Geometry::new(&[m, n], &[("m", m), ("n", n), ("k", k)]);
    Ok(Geometry { label: Some(vec![m, k, n]), ..geometry })
}

fn transposed(call: &Call) -> bool {
    call.find_number("transpose_b") == Some(1)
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
        let columns = if transposed(call) {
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

fn layout(suite: Suite, [m, k, n]: [usize; 3]) -> Layout {
    Layout::new(suite).terms("a", &[m, k], Lines::of(k)).factors("b", &[k, n], Lines::strided(k, n))
}

/// As a linear layer holds its weight.
fn transposing(suite: Suite, [m, k, n]: [usize; 3]) -> Layout {
    Layout::new(suite)
        .factors("a", &[m, k], Lines::of(k))
        .terms("b", &[n, k], Lines::of(k))
        .attribute("transpose_b", true)
}

fn one_row(suite: Suite, k: usize, n: usize) -> Layout {
    Layout::new(suite).factors("a", &[k], Lines::of(k)).terms("b", &[k, n], Lines::strided(k, n))
}
