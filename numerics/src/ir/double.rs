//! Arithmetic in f64, for a truth whose bound does not follow the formula.

use super::{Arithmetic, Function, Operation, Single, each, each_pair};

pub(crate) struct Double<'a>(pub Single<'a>);

impl Arithmetic for Double<'_> {
    type Real = f64;
    type Sum = f64;

    fn constant(&self, x: f64) -> f64 {
        x
    }

    fn attribute(&self, name: &str) -> f64 {
        self.0.attribute(name).into()
    }

    fn load(&self, input: usize, offsets: &[i32]) -> Vec<f64> {
        each(&self.0.load(input, offsets), f64::from)
    }

    fn unary(&self, operation: Operation, x: &[f64]) -> Vec<f64> {
        each(x, |x| match operation {
            Operation::Neg => -x,
            Operation::Abs => x.abs(),
            _ => x.sqrt(),
        })
    }

    fn binary(&self, operation: Operation, a: &[f64], b: &[f64]) -> Vec<f64> {
        each_pair(a, b, |a, b| match operation {
            Operation::Add => a + b,
            Operation::Sub => a - b,
            Operation::Mul => a * b,
            Operation::Div => a / b,
            _ if b > a || b.is_nan() => b,
            _ => a,
        })
    }

    fn call(&self, function: &Function, x: &[f64], y: &[f64]) -> Vec<f64> {
        each_pair(x, y, |x, y| function.value(x, y))
    }

    fn add_to(&self, sum: &mut f64, term: f64) {
        *sum += term;
    }

    fn total(&self, sum: f64) -> f64 {
        sum
    }

    fn holding(whole: i32) -> f64 {
        whole.into()
    }

    fn value(x: f64) -> f64 {
        x
    }
}
