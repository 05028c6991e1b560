//! An op with random shapes, attributes and inputs.

use std::collections::BTreeMap;

use congruence_numerics::{Call, Dtype, Format, Op, Tensor};
use serde_json::{Value, json};

use crate::random::Random;

#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

#[derive(Clone)]
pub struct Problem {
    pub op: Op,
    pub dtype: Dtype,
    pub inputs: BTreeMap<&'static str, Array>,
    pub attributes: Value,
}

impl Problem {
    pub fn draw(op: Op, dtype: Dtype, random: &mut Random) -> Self {
        let (shapes, attributes) = signature(op, random);
        let mut problem = Self { op, dtype, inputs: BTreeMap::new(), attributes };
        for (name, shape) in shapes {
            let values = vec![0.0; shape.iter().product()];
            problem.inputs.insert(name, Array { shape, values });
        }
        if dtype == Dtype::Float8E4m3 {
            // It has no −∞ to mask with.
            problem.inputs.remove("mask");
        }
        problem.refill(random);
        problem
    }

    /// Gives its sums the length that they have in a model, and leaves few of them.
    pub fn lengthen(&mut self, random: &mut Random) {
        let long = random.pick(&[2048, 4096, 14_336]) - random.pick(&[0, 0, 3]);
        let is_transposed = self.attributes["transpose_b"] == true;
        for (name, Array { shape, values }) in &mut self.inputs {
            *shape = match (self.op, *name) {
                (
                    Op::ReduceSum
                    | Op::ReduceMean
                    | Op::Softmax
                    | Op::LogSoftmax
                    | Op::LayerNorm
                    | Op::RmsNorm,
                    "x",
                ) => {
                    vec![3, long]
                }
                (Op::Softmax | Op::LogSoftmax | Op::LayerNorm | Op::RmsNorm, _) => vec![long],
                (Op::Matmul, "a") => vec![4, long],
                (Op::Matmul, "b") if is_transposed => vec![shape[0], long],
                (Op::Matmul, "b") => vec![long, shape[1]],
                (Op::Attention, "q") => vec![1, 3, shape[2]],
                (Op::Attention, "k" | "v") => vec![1, long, shape[2]],
                (Op::Attention, _) => vec![3, long],
                _ => continue,
            };
            values.resize(shape.iter().product(), 0.0);
        }
        self.refill(random);
    }

    /// Fresh values in the same shapes, inside the op's domain.
    pub fn refill(&mut self, random: &mut Random) {
        let op = self.op;
        for name in self.inputs.keys().copied().collect::<Vec<_>>() {
            let vocabulary = self.inputs.get("table").map_or(1, |table| table.shape[0]);
            self.edit(name, |at, _| match (op, name) {
                (Op::Log | Op::Sqrt, _) | (Op::Div, "b") => 0.1 + random.normal().abs(),
                (_, "ids") => random.between(0, vocabulary.min(8) - 1) as f64,
                (_, "mask") if at % 3 == 1 && random.chance(0.5) => f64::NEG_INFINITY,
                (_, "mask") => 0.0,
                _ => random.normal(),
            });
        }
    }

    /// Rewrites an input from each position and value. It stays exact in the dtype.
    pub fn edit(&mut self, name: &str, mut change: impl FnMut(usize, f64) -> f64) {
        let format = self.format();
        for (at, x) in self.inputs.get_mut(name).unwrap().values.iter_mut().enumerate() {
            *x = format.round(change(at, *x));
        }
    }

    /// The inputs that carry the data, as against a bias or a mask.
    pub fn operands(&self) -> Vec<&'static str> {
        let data = |name: &&str| !["bias", "mask", "ids"].contains(name);
        let mut names: Vec<_> = self.inputs.keys().copied().filter(data).collect();
        names.sort_by_key(|name| *name == "weight");
        names
    }

    pub fn format(&self) -> Format {
        Format::of(self.dtype).unwrap()
    }

    pub fn values(&self, name: &str) -> &[f64] {
        &self.inputs[name].values
    }

    pub fn shape(&self, name: &str) -> &[usize] {
        &self.inputs[name].shape
    }

    /// An optional input's element, repeated along the leading axes.
    pub fn optional(&self, name: &str, at: usize) -> Option<f64> {
        self.inputs.get(name).map(|input| input.values[at % input.values.len()])
    }

    pub fn real(&self, name: &str) -> f64 {
        Format::F32.round(self.attributes[name].as_f64().unwrap())
    }

    pub fn whole(&self, name: &str) -> usize {
        self.attributes[name].as_u64().unwrap() as usize
    }

    pub fn store(&self, shape: &[usize], values: &[f64]) -> Tensor {
        let bits = values.iter().map(|&x| self.format().encode(x));
        Tensor::from_bits(self.dtype, shape, bits).unwrap()
    }

    pub fn call(&self) -> Call {
        let inputs = self.inputs.iter().map(|(&name, Array { shape, values })| {
            let tensor = self.store(shape, values);
            (name.to_owned(), if name == "ids" { tensor.cast(Dtype::Int32) } else { tensor })
        });
        let attributes = serde_json::from_value(self.attributes.clone()).unwrap();
        Call::of_stored(self.op, inputs.collect(), &attributes).unwrap()
    }
}

fn signature(op: Op, r: &mut Random) -> (Vec<(&'static str, Vec<usize>)>, Value) {
    let (rows, cols) = (r.length(3, 40), r.length(5, 200));
    let x = ("x", vec![rows, cols]);
    let image = vec![r.between(1, 2), r.between(2, 5), r.length(5, 12), r.length(5, 12)];
    let (mut shapes, attributes) = match op {
        Op::Add | Op::Mul | Op::Div => (vec![("a", x.1.clone()), ("b", x.1)], json!({})),
        Op::Scale => (vec![x], json!({ "factor": r.uniform(0.1, 3.0) })),
        Op::LeakyRelu => (vec![x], json!({ "slope": r.pick(&[0.01, 0.2]) })),
        Op::Clamp => (vec![x], json!({ "min": -1.0, "max": 1.5 })),
        Op::ReduceSum | Op::ReduceMean | Op::ReduceMax => {
            (vec![("x", vec![r.length(3, 80), r.length(5, 1100)])], json!({}))
        }
        Op::Softmax | Op::LogSoftmax => (vec![x, ("mask?", vec![cols])], json!({})),
        Op::LayerNorm | Op::RmsNorm => (
            vec![x, ("weight?", vec![cols]), ("bias?", vec![cols])],
            json!({ "eps": r.pick(&[1e-5, 1e-6]) }),
        ),
        Op::GroupNorm => {
            let groups = r.between(1, 4);
            let channels = groups * r.between(1, 4);
            let x = ("x", vec![r.between(2, 4), channels, r.length(5, 70)]);
            let shapes = vec![x, ("weight?", vec![channels]), ("bias?", vec![channels])];
            (shapes, json!({ "eps": 1e-5, "groups": groups }))
        }
        Op::Matmul | Op::FusedMatmulBiasRelu => {
            let (m, k, n) = (r.length(2, 24), r.length(5, 300), r.length(3, 33));
            let transposed = op == Op::Matmul && r.chance(0.35);
            let b = ("b", if transposed { vec![n, k] } else { vec![k, n] });
            let bias = (if op == Op::Matmul { "bias?" } else { "bias" }, vec![n]);
            let attributes = if transposed { json!({ "transpose_b": true }) } else { json!({}) };
            (vec![("a", vec![m, k]), b, bias], attributes)
        }
        Op::Vecmat => (vec![("a", vec![cols]), ("b", vec![cols, r.length(8, 130)])], json!({})),
        Op::Conv2d | Op::Conv3d | Op::ConvTranspose2d => {
            let (filters, side) = (r.between(2, 4), r.pick(&[2, 3, 3]));
            let (mut x, mut weight) = (image.clone(), vec![filters, image[1], side, side]);
            if op == Op::Conv3d {
                x = vec![1, image[1], r.between(3, 4), r.between(4, 7), r.between(4, 8)];
                weight.push(side);
            } else if op == Op::ConvTranspose2d {
                weight.swap(0, 1);
            }
            let shapes = vec![("x", x), ("weight", weight), ("bias?", vec![filters])];
            (shapes, json!({ "stride": r.pick(&[1, 1, 2]), "padding": r.between(0, 1) }))
        }
        Op::MaxPool2d => {
            let (kernel, stride, padding) = (r.between(2, 3), r.between(1, 2), r.between(0, 1));
            (vec![("x", image)], json!({ "kernel": kernel, "stride": stride, "padding": padding }))
        }
        Op::Upsample => (vec![("x", image)], json!({ "factor": r.between(2, 3) })),
        Op::Embed => (vec![("table", vec![rows + 8, cols]), ("ids", vec![rows])], json!({})),
        Op::Rope => (
            vec![("x", vec![rows, r.between(1, 4), 2 * r.length(2, 32)])],
            json!({
                "base": r.pick(&[1e4, 5e5]),
                "layout": r.pick(&["half", "interleaved"]),
                "offset": r.pick(&[0, 0, 7, 500]),
            }),
        ),
        Op::Attention => {
            let (heads, queries, dim) = (r.between(1, 3), r.length(3, 17), r.length(5, 33));
            let keys = if r.chance(0.5) { queries } else { r.length(5, 40) };
            let [q, k, v] = [queries, keys, keys].map(|length| vec![heads, length, dim]);
            let mut shapes = vec![("q", q), ("k", k), ("v", v)];
            shapes.extend(r.chance(0.25).then(|| ("mask", vec![queries, keys])));
            (shapes, json!({ "causal": r.chance(0.4), "scale": 1.0 / (dim as f64).sqrt() }))
        }
        _ => (vec![x], json!({})),
    };
    shapes.retain(|(name, _)| !name.ends_with('?') || r.chance(0.5));
    shapes.iter_mut().for_each(|(name, _)| *name = name.trim_end_matches('?'));
    (shapes, attributes)
}
