//! Narrow formats, over all their values, against the `half` crate and against counting.

use congruence_numerics::{Format, Rounding};
use half::{bf16, f16};
use rayon::prelude::*;

type Decode = fn(u16) -> f64;

/// Each format with its width, and a decoder that is not ours.
const NARROW: [(Format, u32, Decode); 4] = [
    (Format::F16, 16, |bits| f16::from_bits(bits).to_f64()),
    (Format::Bf16, 16, |bits| bf16::from_bits(bits).to_f64()),
    (Format::E5m2, 8, |bits| f16::from_bits(bits << 8).to_f64()),
    // Moved into an f16's fields, its bias is off by eight.
    (Format::E4m3, 8, |bits| match bits & 0x7f {
        0x7f => f64::NAN,
        rest => 256.0 * f16::from_bits((bits & 0x80) << 8 | rest << 7).to_f64(),
    }),
];

fn all(width: u32, decode: Decode) -> Vec<f64> {
    (0..1_u32 << width).map(|bits| decode(bits as u16)).collect()
}

/// The values that are not NaN, in order, with one zero.
fn ladder(values: &[f64]) -> Vec<f64> {
    let mut ladder: Vec<f64> = values.iter().copied().filter(|x| !x.is_nan()).collect();
    ladder.sort_by(f64::total_cmp);
    ladder.dedup();
    ladder
}

#[test]
fn every_value_decodes_and_encodes() {
    for (format, width, decode) in NARROW {
        for (bits, value) in (0..).zip(all(width, decode)) {
            if value.is_nan() {
                assert!(format.decode(format.encode(format.decode(bits))).is_nan());
            } else {
                assert_eq!(format.decode(bits).to_bits(), value.to_bits(), "{format} {bits:#x}");
                assert_eq!(format.encode(value), bits, "{format} {value}");
            }
        }
    }
}

#[test]
fn ulp_distance_counts_the_values_between_every_pair() {
    for (format, width, decode) in NARROW {
        let values = all(width, decode);
        let ladder = ladder(&values);
        let rung = |x: &f64| (!x.is_nan()).then(|| ladder.partition_point(|step| step < x) as u64);
        let rungs: Vec<Option<u64>> = values.iter().map(rung).collect();
        let wrong = |(a, from): (usize, &Option<u64>)| {
            rungs.iter().zip(0..).any(|(to, b)| {
                format.ulp_distance(a as u64, b)
                    != from.zip(*to).map(|(from, to)| from.abs_diff(to))
            })
        };
        assert_eq!(rungs.par_iter().enumerate().position_any(wrong), None, "{format}");
    }
}

#[test]
fn every_gap_rounds_to_the_right_end_in_every_mode() {
    for (format, width, decode) in NARROW {
        let ladder = ladder(&all(width, decode));
        for gap in ladder.windows(2).filter(|gap| gap[0] >= 0.0 && gap[1].is_finite()) {
            let (low, high) = (gap[0], gap[1]);
            let tie = (low + high) / 2.0;
            let even = if format.encode(low) % 2 == 0 { low } else { high };
            // A step of one f64 from the tie shows a conversion that goes through f32.
            for (x, rounding, wanted) in [
                (tie, Rounding::NearestEven, even),
                (tie.next_down(), Rounding::NearestEven, low),
                (tie.next_up(), Rounding::NearestEven, high),
                (tie, Rounding::NearestAway, high),
                (-tie, Rounding::NearestAway, -high),
                (-high.next_down(), Rounding::TowardZero, -low),
                (low.next_up(), Rounding::Up, high),
                (-tie, Rounding::Up, -low),
                (-tie, Rounding::Down, -high),
            ] {
                assert_eq!(format.round_by(x, rounding), wanted, "{format} {x:e} {rounding}");
            }
        }
    }
}

#[test]
fn overflow_gives_infinity_or_nan_unless_the_mode_stops_short() {
    assert_eq!([65_519.0, 65_520.0].map(|x| Format::F16.round(x)), [65_504.0, f64::INFINITY]);
    assert_eq!(Format::F16.round_by(-1e300, Rounding::TowardZero), -65_504.0);
    assert_eq!([464.0, 465.0, -f64::INFINITY].map(|x| Format::E4m3.encode(x)), [0x7e, 0x7f, 0xff]);
}
