//! Matrix products. Each output sums its products in order of k, then adds its bias.

use congruence_schema::Suite::{self, Normal, Ragged, Sparse};

use super::{Definition, Geometry};
use crate::case::Layout;
use crate::draw::Fill;
use crate::sum::Dots;
use crate::{Attribute, Call, Input, Kind, Truth, math};

pub(super) const MATMUL: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b"), Input::optional("bias")],
    attributes: &[Attribute { name: "transpose_b", kind: Kind::Switch }],
    geometry,
    reference: |call| Product::of(call).reference(),
    truth: |call, _| Product::of(call).truth(),
    order_blind: |call| Product::of(call).order_blind(),
    quick: || {
        vec![
            layout(Normal, [64, 64, 64]),
            layout(Normal, [256, 256, 256]),
            layout(Normal, [512, 512, 512]),
            transposing(Normal, [4, 32, 64]).input("bias", &[64]),
            layout(Ragged, [33, 257, 65]).input("bias", &[65]),
            layout(Ragged, [1, 255, 1_025]),
            transposing(Ragged, [67, 17, 31]),
            layout(Sparse, [33, 2_049, 35]),
        ]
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
    quick: || {
        let case = |(suite, k, n)| {
            let sparse = Fill::Sparse { span: k, stride: n, absent: 0.0 };
            Layout::new(suite).input("a", &[k]).terms("b", &[k, n], sparse)
        };
        [(Normal, 512, 1_024), (Ragged, 257, 1_025), (Sparse, 2_049, 1_001)].map(case).into()
    },
    ..MATMUL
};

pub(super) const FUSED_BIAS_RELU: Definition = Definition {
    inputs: &[Input::required("a"), Input::required("b"), Input::required("bias")],
    attributes: &[],
    reference: |call| Product::of(call).reference().into_iter().map(math::relu).collect(),
    truth: |call, _| {
        let relu = |sum: Truth| sum.through(|x| if x < 0.0 { 0.0 } else { x });
        Product::of(call).truth().into_iter().map(relu).collect()
    },
    quick: || {
        [(Normal, [256, 256, 256]), (Ragged, [33, 257, 65]), (Sparse, [33, 2_049, 35])]
            .map(|(suite, size)| layout(suite, size).input("bias", &size[2..]))
            .into()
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

fn layout(suite: Suite, [m, k, n]: [usize; 3]) -> Layout {
    Layout::new(suite).terms("a", &[m, k], Fill::sparse(k)).input("b", &[k, n])
}

/// As a linear layer holds its weight.
fn transposing(suite: Suite, [m, k, n]: [usize; 3]) -> Layout {
    Layout::new(suite).input("a", &[m, k]).input("b", &[n, k]).attribute("transpose_b", true)
}
