//! The last row of a batch, computed by itself.

use congruence_numerics::{Call, Case, Dtype, Op, element_count};
use congruence_schema::{Attributes, Profile, Suite};

use crate::{on, tensor};

fn check(call: &Call) -> bool {
    let Some((alone, range)) = call.row_alone() else { return false };
    let (whole, size) = (call.reference(), call.output_dtype().size());
    let name = format!("{} {} {}", call.op(), call.dtype(), call.shape_text());
    assert_eq!(alone.dtype(), call.dtype(), "{name}");
    assert!(range.start > 0 && range.end == whole.len(), "{name}");
    assert!(alone.reference().bytes() == &whole.bytes()[range.start * size..], "{name}");
    true
}

#[test]
fn a_row_alone_has_the_reference_bits_of_its_place_in_the_batch() {
    for &op in Op::all() {
        // The quick ragged cases have the masks, offsets and strides, and the special ones the NaNs.
        let quick = Case::quick(op, 0).into_iter().filter(|case| case.suite() == Suite::Ragged);
        let quick: Vec<Call> = quick.map(|case| case.call()).collect();
        for dtype in [Dtype::Float32, Dtype::Float16, Dtype::Bfloat16] {
            let special = Case::of_profile(Profile::Nightly, op, 0)
                .into_iter()
                .filter(|case| case.suite() == Suite::Special && case.dtype() == dtype);
            let stored = quick.iter().map(|call| call.clone().stored_as(dtype).unwrap());
            let batches = stored.chain(special.map(|case| case.call())).filter(check).count();
            let has_rows = op != Op::Vecmat && crate::released().contains(&op);
            assert!(batches > 0 || !has_rows, "{op} {dtype}");
        }
    }
}

#[test]
fn one_row_has_no_batch() {
    for op in [Op::ReduceSum, Op::Softmax, Op::LayerNorm] {
        assert!(on(op, &[1.0, 2.0, 3.0]).row_alone().is_none(), "{op}");
    }
    assert!(on(Op::Exp, &[1.0]).row_alone().is_none());
}

#[test]
fn an_elementwise_tail_is_short_and_starts_at_an_odd_place() {
    for count in [2, 3, 37, 38, 1_024, 1_025] {
        let (_, range) = on(Op::Exp, &vec![1.0; count]).row_alone().unwrap();
        assert!(range.start % 2 == 1 && range.len() < 64 && range.end == count, "{range:?}");
    }
}

#[test]
fn the_last_head_takes_its_own_part_of_a_mask_that_broadcasts() {
    let waves = |shape: &[usize]| {
        tensor(shape, (0..element_count(shape).unwrap()).map(|at| (at as f32).sin()))
    };
    for mask in [&[][..], &[5], &[2, 1, 1, 5], &[3, 4, 1], &[2, 3, 4, 5]] {
        let shapes =
            [("q", &[2, 3, 4, 6][..]), ("k", &[2, 3, 5, 6]), ("v", &[2, 3, 5, 7]), ("mask", mask)];
        let inputs = shapes.map(|(name, shape)| (name.to_owned(), waves(shape)));
        let call = Call::new(Op::Attention, inputs.into(), &Attributes::new()).unwrap();
        assert!(check(&call));
        assert_eq!(call.row_alone().unwrap().0.attributes(), call.attributes());
    }
}
