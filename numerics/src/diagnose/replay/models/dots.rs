//! Ops in which each output is one sum or dot product.

use std::ops::Range;

use super::super::tiles::{Products, Rows};
use super::Variant::*;
use super::{Bulk, Machine, Model, Modelled, Order, Staged, Step, Traits, fill, patches};
use crate::diagnose::causes::tail;
use crate::diagnose::same_bits;
use crate::ops::catalogue::product::transposed as turned;
use crate::ops::window::Window;
use crate::{Call, Op, Tensor};

/// A matrix of this many elements does not stay in the cache while its columns are read.
const GATHERED: usize = 1 << 16;

/// The sizes of a batch of products, and whether b is given as [n, k].
struct Product {
    m: usize,
    n: usize,
    transposed: bool,
}

/// Where an output's terms lie.
enum Walk {
    Row,
    /// With b column by column, unless it lies so or is too small for that to pay.
    Product(Product, Vec<f32>),
    Patch(Window),
}

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let (op, bias) = (call.op(), call.input("bias").is_some());
    let mut variants = if bias { vec![NoBias, BiasTwice] } else { Vec::new() };
    let (walk, terms, channels) = match op {
        _ if op.is_product() && op.domain() != "convolution" => {
            let [n, k] = call.numbers(["n", "k"]);
            variants.extend(bias.then_some(BiasByRow));
            let (m, transposed) =
                (call.find_number("m").unwrap_or(1), call.find_number("transpose_b") == Some(1));
            let gathers = !transposed && m > 1 && k * n >= GATHERED;
            let columns = if gathers { turned(call.floats("b"), k, n) } else { Vec::new() };
            (Walk::Product(Product { m, n, transposed }, columns), k, 0)
        }
        _ if op.domain() == "convolution" => {
            let window = Window::new(call, &call.shape("weight")[2..]);
            variants.extend([EdgePadding, ReflectedPadding, WrappedPadding, RowsRunOn]);
            variants.extend([PaddedAfter, FlippedKernel]);
            let (terms, channels) = (window.channels * window.taps(), window.channels);
            (Walk::Patch(window), terms, channels)
        }
        _ => (Walk::Row, call.numbers(["cols"])[0], 0),
    };
    match op {
        Op::FusedMatmulBiasRelu => variants.extend([OtherOp(Op::Matmul), ReluBeforeBias, DropsNan]),
        Op::ReduceSum => variants.push(OtherOp(Op::ReduceMean)),
        Op::ReduceMean => variants.extend([OtherOp(Op::ReduceSum), Unbiased]),
        _ => {}
    }
    let traits = Traits {
        terms,
        run: terms,
        work: terms,
        sums: true,
        order: if op == Op::CompensatedSum { Order::Neumaier } else { Order::Forward },
        fuses: !matches!(walk, Walk::Row),
        divides: op == Op::ReduceMean,
        bias,
        channels,
        variants,
        groupings: if op == Op::ReduceMean { &["divides each term before it adds"] } else { &[] },
        ..Traits::SINGLE
    };
    (Box::new(walk), traits)
}

impl Walk {
    /// Its sums as matrix products, where several outputs share each row of factors.
    fn products<'m>(&'m self, m: &'m Machine) -> Option<Products<'m>> {
        match *self {
            Walk::Row => None,
            Walk::Product(Product { m: rows, n, transposed }, _) => {
                let k = m.traits.terms;
                let of = |name, len: usize| -> Rows {
                    let input = m.input(name);
                    Box::new(move |row, out| input.append(row * len..(row + 1) * len, out))
                };
                let (a, b) = (of("a", k), of("b", if transposed { k } else { n }));
                let count = m.call.output_len() / (rows * n);
                Some(Products { count, m: rows, n, transposed, a, b })
            }
            Walk::Patch(ref window) => {
                (window.filters_per_group() > 1).then(|| patches::products(m, window))
            }
        }
    }

    /// Where a row and a column of those products lie in the output, and where their bias does.
    fn place(&self, m: &Machine, products: &Products, row: usize, col: usize) -> (usize, usize) {
        match self {
            Walk::Patch(window) => patches::place(window, products.m, row, col),
            _ => (row * products.n + col, if m.is(BiasByRow) { row } else { col }),
        }
    }
}

impl Model for Walk {
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let k = m.traits.terms;
        let line = |buffer: &mut Vec<f64>, name, first: usize, step: usize| {
            if let Some(loaded) = m.loaded_line(name, first, step, k) {
                return loaded.clone_into(buffer);
            }
            let (input, places) = (m.input(name), tail::places(m.settings.tail, k));
            if step == 1 && m.settings.tail.is_none() {
                buffer.clear();
                return input.append(first..first + k, buffer);
            }
            fill(buffer, places.map(|term| term.map_or(0.0, |term| input.at(first + term * step))));
        };
        let bias_at = match *self {
            Walk::Row => {
                line(&mut staged.a, "x", unit * k, 1);
                if m.settings.grouping.is_some() {
                    staged.a.iter_mut().for_each(|x| *x = m.div(*x, k as f64));
                }
                return;
            }
            Walk::Product(Product { m: rows, n, transposed }, ref columns) => {
                let (row, col) = (unit / n, unit % n);
                line(&mut staged.a, "a", row * k, 1);
                let (first, step) = if transposed { (col * k, 1) } else { (col, n) };
                let matrix = row / rows * k * n;
                let column = columns.get(matrix + col * k..).and_then(|it| it.get(..k));
                let column = column.filter(|_| m.settings.tail.is_none() && !m.is_preloaded());
                staged.b.clear();
                if column.and_then(|it| m.input("b").append_gathered(it, &mut staged.b)).is_none() {
                    line(&mut staged.b, "b", matrix + first, step);
                }
                if m.is(BiasByRow) { row } else { col }
            }
            Walk::Patch(ref window) => patches::stage(m, window, staged),
        };
        staged.extra = m.optional("bias").filter(|_| !m.is(NoBias)).map(|bias| bias.at(bias_at));
    }

    fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
        let Staged { a, b, extra: bias, .. } = staged;
        out.push(result(
            m,
            *bias,
            |bias| if m.traits.fuses { m.dot(a, b, bias) } else { m.sum(a) },
        ));
    }

    fn in_bulk<'m>(&'m self, m: &'m Machine) -> Option<Bulk<'m>> {
        let products = m.sums_in_tiles().then(|| self.products(m))??;
        Some(Box::new(move |target: &Tensor| {
            let biases = m.optional("bias").filter(|_| !m.is(NoBias));
            let place = |row, col| self.place(m, &products, row, col);
            let starts = |row, col| {
                let biases = biases.as_ref().filter(|_| !m.is(ReluBeforeBias));
                m.starts(biases.map(|it| it.at(place(row, col).1)))
            };
            let misses = |at: usize, x: f64| !same_bits(m.store(x), target.value(at));
            // A tile has zeros where a transposed convolution has no term, which can change the sign of a zero.
            let misses_alone = |at: usize| {
                let mut out = Vec::new();
                self.run(m, at..at + 1, &mut Staged::default(), &mut out);
                misses(at, out[0])
            };
            m.find_in_tiles(&products, &starts, &|row, col, sum| {
                let (at, bias_at) = place(row, col);
                let bias = biases.as_ref().map(|it| it.at(bias_at));
                let whole = result(m, bias, |bias| m.biased(sum, bias));
                (misses(at, whole) && misses_alone(at)).then_some(at)
            })
        }))
    }
}

/// One output before its store. `sum` adds up its terms, with a bias if it is given one.
fn result(m: &Machine, bias: Option<f64>, sum: impl FnOnce(Option<f64>) -> f64) -> f64 {
    let op = if let Some(OtherOp(op)) = m.settings.variant { op } else { m.call.op() };
    let relu = |x: f64| if x < 0.0 || (x.is_nan() && m.is(DropsNan)) { 0.0 } else { x };
    if m.is(ReluBeforeBias) {
        return m.add(relu(sum(None)), bias.unwrap_or(0.0));
    }
    let sum = sum(bias);
    let sum = bias.filter(|_| m.is(BiasTwice)).map_or(sum, |bias| m.add(sum, bias));
    match op {
        Op::ReduceMean if m.settings.grouping.is_none() => {
            let count = tail::count(m.settings.tail, m.traits.terms) - f64::from(m.is(Unbiased));
            m.div(m.stored(Step::Main, sum), count)
        }
        Op::FusedMatmulBiasRelu => relu(sum),
        _ => sum,
    }
}
