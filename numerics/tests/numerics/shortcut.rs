//! The one pass that `assert_close` tries first passes nothing that the check fails.

use std::cell::Cell;

use congruence_numerics::{Check, Dtype, Tensor, Tolerance, plainly_agree};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestRunner};

use crate::{normal, seeded};

const LEN: usize = 4096;

#[test]
fn what_plainly_agrees_passes_the_check() {
    let (x, dice) = (normal(&[LEN], 0), normal(&[LEN], 1));
    let data: [&dyn Fn(usize) -> f64; 6] = [
        &|at| x.value(at),
        &|at| x.value(at).max(0.0),
        &|at| x.value(at).exp() * 1e-6,
        &|at| x.value(at) * 0.5_f64.powi(at as i32 / 64),
        &|at| 100.0 + at as f64 * 1e-3,
        &|at| if at % 7 == 0 { f64::NEG_INFINITY } else { x.value(at) },
    ];
    // Each gives an element's bits, from the reference's and a normal sample.
    let changes: [&dyn Fn(usize, u64, f64) -> u64; 7] = [
        &|_, bits, die| bits.saturating_add_signed(die.signum() as i64),
        &|_, bits, die| bits.saturating_add_signed((3.0 * die) as i64),
        &|_, bits, _| bits + 1,
        &|_, bits, _| bits.saturating_sub(1),
        &|at, bits, _| if at < 64 { bits + 1 } else { bits },
        &|at, bits, _| if at == 40 { bits + 3000 } else { bits },
        &|at, bits, _| if at % 64 == 63 { 0 } else { bits },
    ];
    let cases = (
        select(vec![Dtype::Float32, Dtype::Float16, Dtype::Bfloat16]),
        select(vec![vec![40], vec![1000], vec![LEN], vec![64, 64], vec![512, 8], vec![2, 2048]]),
        select(vec![None, None, None, Some(Tolerance::Close { abs: 1e-5, rel: 1e-2 })]),
        (0..data.len(), 0..changes.len(), select(vec![1, 2, 5, 20, 200])),
    );
    let passed = Cell::new(0);
    let mut runner = TestRunner::new(Config { cases: 3000, ..seeded() });
    let result = runner.run(&cases, |(dtype, shape, tolerance, (kind, change, one_in))| {
        let places = 0..shape.iter().product::<usize>();
        let values = places.clone().map(data[kind]).collect();
        let reference = Tensor::from_f64(&shape, values).unwrap().cast(dtype);
        let all_ones = u64::MAX >> (64 - 8 * dtype.size());
        let bits = places.map(|at| match dice.bits(at) % one_in {
            0 => changes[change](at, reference.bits(at), dice.value(at)) & all_ones,
            _ => reference.bits(at),
        });
        let candidate = Tensor::from_bits(dtype, &shape, bits).unwrap();
        if plainly_agree(&reference, &candidate, tolerance).is_some() {
            passed.set(passed.get() + usize::from(reference != candidate));
            let check = Check::new(&reference, &candidate);
            let checked = tolerance.map_or(check, |it| check.within(it)).run().unwrap();
            prop_assert!(checked.agrees(), "{checked}");
        }
        Ok(())
    });
    result.unwrap();
    assert!(passed.get() > 300, "it passed only {} pairs that differ", passed.get());
}
