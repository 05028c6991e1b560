//! Normalisation along the last axis.

use congruence_schema::Suite::{Normal, Ragged};

use super::{Definition, Geometry, reduce, rows};
use crate::bound::ROUNDOFF;
use crate::case::Layout;
use crate::draw::Fill;
use crate::sum::{WideSum, any_order_agrees, growth, in_order, total};
use crate::{Attribute, Call, Input, Kind, Library, Truth};

pub(super) const LAYER_NORM: Definition = Definition {
    inputs: &[Input::required("x"), Input::optional("weight"), Input::optional("bias")],
    attributes: &[Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-5) } }],
    geometry,
    reference: |call| rows::of(call).flat_map(|row| normalised(call, &centred(row))).collect(),
    truth: |call, library| {
        rows::truth(call, |_, row| truly_normalised(call, &truly_centred(row, library), library))
    },
    order_blind: |call| {
        rows::of(call)
            .all(|row| any_order_agrees(rows::widened(row)) && blind_squares(&centred(row)))
    },
    quick,
};

pub(super) const RMS_NORM: Definition = Definition {
    attributes: &[Attribute { name: "eps", kind: Kind::Real { least: 0.0, default: Some(1e-6) } }],
    reference: |call| rows::of(call).flat_map(|row| normalised(call, row)).collect(),
    truth: |call, library| {
        rows::truth(call, |_, row| {
            let row: Vec<Truth> = rows::widened(row).map(Truth::exact).collect();
            truly_normalised(call, &row, library)
        })
    },
    order_blind: |call| rows::of(call).all(blind_squares),
    ..LAYER_NORM
};

fn geometry(call: &Call) -> Result<Geometry, String> {
    let geometry = rows::geometry(call)?;
    let last_axis = &geometry.output[geometry.output.len() - 1..];
    call.expect_shape("weight", last_axis)?;
    call.expect_shape("bias", last_axis)?;
    Ok(geometry)
}

fn centred(row: &[f32]) -> Vec<f32> {
    let mean = reduce::mean(row);
    row.iter().map(|x| x - mean).collect()
}

fn normalised(call: &Call, row: &[f32]) -> Vec<f32> {
    let mean_square = in_order(row.iter().map(|x| x * x)) / row.len() as f32;
    let spread = (mean_square + call.real("eps")).sqrt();
    affine(call, row.iter().map(|x| x / spread), |x| x)
}

/// Times the weight, then plus the bias, where they were given.
fn affine<T>(call: &Call, row: impl Iterator<Item = T>, lift: impl Fn(f32) -> T) -> Vec<T>
where
    T: std::ops::Mul<Output = T> + std::ops::Add<Output = T> + Copy,
{
    let (weight, bias) = (call.optional_floats("weight"), call.optional_floats("bias"));
    let transformed = row.enumerate().map(|(at, y)| {
        let y = weight.map_or(y, |weight| y * lift(weight[at]));
        bias.map_or(y, |bias| y + lift(bias[at]))
    });
    transformed.collect()
}

fn truly_centred(row: &[f32], library: Library) -> Vec<Truth> {
    let count = row.len() as f64;
    // Every term is charged, zeros too, because a running mean rounds at each of them.
    let magnitude: f64 = rows::widened(row).map(f64::abs).sum();
    let sum = Truth::exact(WideSum::of(rows::widened(row)).value());
    let mean =
        library.divide(sum.widened(growth(row.len() as u32) * magnitude), Truth::exact(count));
    // Kernels also compute x·r − mean·r, which rounds both products before they cancel.
    let centre = |x: f64| (Truth::exact(x) - mean).widened(ROUNDOFF * (x.abs() + mean.value.abs()));
    rows::widened(row).map(centre).collect()
}

fn truly_normalised(call: &Call, row: &[Truth], library: Library) -> Vec<Truth> {
    let squares: Vec<Truth> = row.iter().map(|&x| x * x).collect();
    let mean_square = library.divide(total(&squares), Truth::exact(row.len() as f64));
    let eps = Truth::exact(call.real("eps"));
    let inverse = library.inverse_sqrt(mean_square + eps, eps.value);
    affine(call, row.iter().map(|&x| x * inverse), Truth::exact)
}

fn blind_squares(row: &[f32]) -> bool {
    any_order_agrees(rows::widened(row).map(|x| x * x))
}

fn quick() -> Vec<Layout> {
    let case = |size @ (_, _, cols)| rows::layout(size, 0.0).input("weight", &[cols]);
    let mut layouts = vec![
        case((Normal, 8, 128)).input("bias", &[128]),
        // An eps as large as the variance shows where a kernel adds it.
        case((Ragged, 17, 255)).input("bias", &[255]).attribute("eps", 0.5),
        rows::layout((Ragged, 67, 17), 0.0),
        // Here mean(x²) − mean(x)² cancels to nothing.
        Layout::new(Ragged).filled("x", &[67, 31], Fill::Normal { mean: 1e3, deviation: 1.0 }),
    ];
    layouts.extend(rows::SIZES.map(case));
    layouts
}
