//! Inputs that are like scans: phantoms of overlapping ellipsoids, and masks of blobs.

use congruence_schema::Suite;

use super::Stream;

/// What an image is made of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Pixels {
    Intensities,
    /// Zeros and ones, with both unless there is room for only one.
    Mask,
}

/// The image or volume of this number, with the lengths of its three axes.
pub(super) fn draw(
    stream: &mut Stream,
    (suite, pixels): (Suite, Pixels),
    sides: [usize; 3],
    number: usize,
) -> Vec<f64> {
    let len: usize = sides.iter().product();
    let place = |at: usize| [at / sides[2] / sides[1], at / sides[2] % sides[1], at % sides[2]];
    // Each has a centre and a radius along each axis, and may be cut off by an edge.
    let blobs = [(); 3].map(|()| {
        sides
            .map(|side| [stream.uniform(), 0.2 + 0.3 * stream.uniform()].map(|it| it * side as f64))
    });
    let is_in = |blob: &[[f64; 2]; 3], at: usize| {
        let squares = (0..3)
            .filter(|&axis| sides[axis] > 1)
            .map(|axis| ((place(at)[axis] as f64 + 0.5 - blob[axis][0]) / blob[axis][1]).powi(2));
        squares.sum::<f64>() < 1.0
    };
    if pixels == Pixels::Mask {
        let set = |at: usize| match (suite, number % 3) {
            (Suite::Special, 0) => place(at).iter().sum::<usize>() % 2 == 0,
            (Suite::Special, 1) => stream.one_in(2),
            (Suite::Special, _) => stream.one_in(len),
            (Suite::Wide, _) => !stream.one_in(len),
            (Suite::Cancelling, _) => place(at)[1] == sides[1] / 2 || is_in(&blobs[0], at),
            _ => blobs.iter().any(|blob| is_in(blob, at)) != stream.one_in(64),
        };
        let mut mask = Vec::from_iter((0..len).map(set).map(f64::from));
        if let Some(all) = mask.first().copied().filter(|first| mask.iter().all(|it| it == first)) {
            mask[stream.below(len)] = 1.0 - all;
        }
        return mask;
    }
    let (levels, slope) =
        ([(); 3].map(|()| stream.signed(1.0) + stream.sample() / 4.0), stream.sample());
    let value = |at: usize| {
        let tissue: f64 =
            blobs.iter().zip(levels).filter(|(blob, _)| is_in(blob, at)).map(|it| it.1).sum();
        let plain =
            tissue + slope * (at % sides[2]) as f64 / sides[2] as f64 + stream.sample() / 4.0;
        match suite {
            // Few levels, so that there are plateaus and equal neighbours.
            Suite::Special => (2.0 * plain).round() / 2.0,
            // Metal beside soft tissue.
            Suite::Wide => plain * stream.power_of_two(-10..=6),
            Suite::Cancelling => 8.0 + plain / 4.0,
            _ => plain,
        }
    };
    (0..len).map(value).collect()
}
