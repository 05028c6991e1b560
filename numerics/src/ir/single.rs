//! Arithmetic in f32, which the reference and the CPU backend have.

use congruence_schema::{Attributes, Value};

use super::lanes::gathered;
use super::{Arguments, Arithmetic, Function, Operation, each, each_pair};
use crate::Tensor;
use crate::float::math;

pub(crate) struct Single<'a> {
    pub arguments: &'a Arguments<'a>,
    pub attributes: &'a Attributes,
    /// Whether the functions and the maximum are the platform's, and not the reference's.
    pub is_native: bool,
}

impl Arithmetic for Single<'_> {
    type Real = f32;
    type Sum = f32;

    fn constant(&self, x: f64) -> f32 {
        x as f32
    }

    fn attribute(&self, name: &str) -> f32 {
        let Some(&Value::Real(value)) = self.attributes.get(name) else { return f32::NAN };
        value as f32
    }

    fn load(&self, input: usize, offsets: &[i32]) -> Vec<f32> {
        let given = self.arguments.inputs[input].and_then(Tensor::as_f32).unwrap_or_default();
        gathered(given, offsets)
    }

    fn unary(&self, operation: Operation, x: &[f32]) -> Vec<f32> {
        match operation {
            Operation::Neg => each(x, |x| -x),
            Operation::Abs => each(x, f32::abs),
            _ => each(x, f32::sqrt),
        }
    }

    fn binary(&self, operation: Operation, a: &[f32], b: &[f32]) -> Vec<f32> {
        match operation {
            Operation::Add => each_pair(a, b, |a, b| a + b),
            Operation::Sub => each_pair(a, b, |a, b| a - b),
            Operation::Mul => each_pair(a, b, |a, b| a * b),
            Operation::Div => each_pair(a, b, |a, b| a / b),
            // As fmax, but `f32::max` leaves the sign of a zero to the compiler.
            _ if self.is_native => each_pair(a, b, |a, b| if b > a || a.is_nan() { b } else { a }),
            _ => each_pair(a, b, math::larger),
        }
    }

    fn call(&self, function: &Function, x: &[f32], y: &[f32]) -> Vec<f32> {
        match function.platform.filter(|_| self.is_native) {
            Some(platform) => each_pair(x, y, platform),
            None => (function.reference)(x, y),
        }
    }

    fn add_to(&self, sum: &mut f32, term: f32) {
        *sum += term;
    }

    fn total(&self, sum: f32) -> f32 {
        sum
    }

    fn value(x: f32) -> f64 {
        x.into()
    }

    fn bits(x: f32) -> i32 {
        x.to_bits().cast_signed()
    }

    fn with_bits(&self, bits: i32) -> f32 {
        Self::holding(bits)
    }

    fn holding(whole: i32) -> f32 {
        f32::from_bits(whole.cast_unsigned())
    }

    fn held(x: f32) -> i32 {
        Self::bits(x)
    }
}
