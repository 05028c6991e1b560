//! The dtype in which plain numbers are compared. Python and JSON give every float 64 bits,
//! whatever it was worked out in.

use congruence_schema::Dtype;

use crate::Tensor;

/// Brings two sides to one dtype where that changes no value. `plain` says which are plain numbers.
/// It returns a note, if it assumed anything.
pub(super) fn reconcile(
    reference: &mut Tensor,
    candidate: &mut Tensor,
    plain: [bool; 2],
) -> Option<String> {
    let (stock, ours) = (reference.dtype(), candidate.dtype());
    let mixed = stock.is_float() != ours.is_float();
    let dtypes = match plain {
        [false, false] => return None,
        // Beside a tensor a plain number takes its dtype, if that holds it.
        [true, false] if ours.is_float() && !mixed => vec![ours],
        [true, false] => vec![ours, stock, Dtype::Float64],
        [true, true] if mixed => vec![if stock.is_float() { stock } else { ours }, Dtype::Float64],
        [_, true] => vec![stock, ours, Dtype::Float64],
    };
    let both = |dtype| exactly(reference, dtype).zip(exactly(candidate, dtype));
    if let Some(converted) = dtypes.into_iter().find_map(both) {
        (*reference, *candidate) = converted;
    }

    let both_wide = [reference.dtype(), candidate.dtype()] == [Dtype::Float64; 2];
    let narrow = candidate.exactly_as(Dtype::Float32).filter(|_| plain[1] && both_wide)?;
    let stock = reference.exactly_as(Dtype::Float32);
    if !is_full(&narrow) && !stock.as_ref().is_some_and(is_full) {
        return None;
    }
    *candidate = narrow;
    if let Some(stock) = stock {
        *reference = stock;
    }
    Some(
        "Plain numbers that are float32 values, as .item() gives, were compared as float32.".into(),
    )
}

fn exactly(tensor: &Tensor, dtype: Dtype) -> Option<Tensor> {
    // An integer past 2^53 is not read as a float exactly, so its conversion proves nothing.
    let is_safe = dtype.is_float() == tensor.dtype().is_float()
        || tensor.values().all(|value| value.abs() < 2f64.powi(53));
    match tensor.dtype() == dtype {
        true => Some(tensor.clone()),
        false => tensor.exactly_as(dtype).filter(|_| is_safe),
    }
}

/// Whether a value fills the digits of an f32. A round one such as 0.5 or 1000001 fits by chance.
fn is_full(floats: &Tensor) -> bool {
    let is_count = |value: f32| value.fract() == 0.0 && value.abs() <= 2f32.powi(24);
    let values = floats.as_f32().unwrap_or_default();
    values.iter().any(|&value| value.to_bits() & 0xff != 0 && !is_count(value))
}
