//! The one pass over two outputs, on every thread. Its figures do not depend on how many there are.

use std::sync::Arc;

use congruence_schema::Control;
use rayon::prelude::*;

use super::difference::{Difference, Line, Terms};
use super::scan::{Scan, Scanned};
use super::{ErrorMap, Miss, Pair, Tolerance};
use crate::tensor::places::{BLOCK, Block, Places, WORD};
use crate::tensor::poison;
use crate::{Format, Tensor};

/// The words that one thread takes at a time.
const CHUNK: usize = BLOCK;

/// The most elements that the control copies.
const CONTROLLED: usize = 1 << 16;

/// All that two outputs show element by element.
#[derive(Debug)]
pub(crate) struct Survey {
    pub difference: Difference,
    /// Unless the bits agree.
    pub map: Option<ErrorMap>,
    /// The positions whose values differ.
    pub apart: Arc<Places>,
    /// The first position that has two zeros of other signs, and the first that has two NaNs with other bits.
    pub first_equal: [Option<usize>; 2],
    /// Why the two miss the tolerance `scaled`, once they have been held to it.
    pub miss: Option<Miss>,
    /// For floats, some words in order. They include every one in which the two differ at a NaN or an
    /// infinity, or where the oracle's value is zero or subnormal.
    pub extreme: Option<Vec<usize>>,
    pub(super) shares: Shares,
}

/// The gaps of floats, each over the oracle's value or the least normal one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Shares {
    pub largest: f64,
    pub squares: f64,
    /// No more than the number of elements that have a gap, or a finite value that is not zero.
    pub count: u64,
}

impl Survey {
    pub(crate) fn of(pair: Pair, declared: Tolerance) -> Self {
        Self::mapping(pair, declared, ErrorMap::covering(pair.ours.shape()))
    }

    fn mapping(pair: Pair, declared: Tolerance, mut map: Option<ErrorMap>) -> Self {
        let (dtype, format) = (pair.ours.dtype(), Format::of(pair.ours.dtype()));
        let terms = Terms {
            line: declared.line(dtype),
            usual_rel: Tolerance::usual(dtype).line(dtype).map_or(0.0, |Line { rel, .. }| rel),
            least_normal: format.map_or(1.0, Format::least_normal),
            poison: poison(dtype).map(u64::from),
        };
        let words = pair.len().div_ceil(WORD);
        let scan = |first: usize| {
            let mut scan = Scan::new(pair, terms, map.as_ref());
            let mut apart = vec![0; CHUNK.min(words - first)];
            match (format, dtype.size()) {
                (None, _) => scan.wholes(first, &mut apart),
                (Some(format), 1) => scan.floats::<u8>(format, first, &mut apart),
                (Some(format), 2) => scan.floats::<u16>(format, first, &mut apart),
                (Some(format), 4) => scan.floats::<u32>(format, first, &mut apart),
                (Some(format), _) => scan.floats::<u64>(format, first, &mut apart),
            }
            (scan.finish(), Block::new(apart))
        };
        let (scans, apart): (Vec<Scanned>, _) =
            (0..words).into_par_iter().step_by(CHUNK).with_max_len(1).map(scan).unzip();

        let (mut difference, mut extreme, mut shares) =
            (Difference::default(), Vec::new(), Shares::default());
        let mut first_equal = [None; 2];
        for mut scan in scans {
            difference.append(&scan.difference, 0);
            map.iter_mut().zip(&scan.map).for_each(|(map, part)| map.absorb(part));
            first_equal = [0, 1].map(|kind| first_equal[kind].or(scan.first_equal[kind]));
            extreme.append(&mut scan.extreme);
            shares.largest = shares.largest.max(scan.shares.largest);
            shares.squares += scan.shares.squares;
            shares.count += scan.shares.count;
        }
        if format.is_none() && (difference.squares != 0.0 || matches!(declared, Tolerance::Rms(_)))
        {
            difference.sizes = squares_of(pair.stock);
        }
        Self {
            map: map.filter(|_| difference.diverged > 0),
            apart: Arc::new(Places::new(apart)),
            extreme: format.map(|_| extreme),
            difference,
            first_equal,
            miss: None,
            shares,
        }
    }
}

impl Difference {
    /// The figures alone.
    pub(crate) fn of(pair: Pair, declared: Tolerance) -> Self {
        if pair.ours.bytes() == pair.stock.bytes() && !matches!(declared, Tolerance::Rms(_)) {
            return Self { len: pair.len() as u64, ..Self::default() };
        }
        Survey::mapping(pair, declared, None).difference
    }
}

/// Flips the lowest bit of the last element, where a short comparison would miss it, in a copy of the
/// end of an output that has elements.
pub(crate) fn control(stock: &Tensor) -> Control {
    let last = stock.len() - 1;
    let end = stock.part(last / CONTROLLED * CONTROLLED..stock.len());
    let mut copy = end.clone();
    copy.bytes_mut()[last % CONTROLLED * stock.dtype().size()] ^= 1;
    let found = Difference::of(Pair { ours: &copy, stock: &end }, Tolerance::Exact);
    Control { flipped: last as u64, detected: found.diverged == 1 }
}

fn squares_of(tensor: &Tensor) -> f64 {
    let part = |from: usize| {
        let values = (from..tensor.len().min(from + CHUNK * WORD)).map(|at| tensor.value(at));
        values.filter(|x| x.is_finite()).map(|x| x * x).sum::<f64>()
    };
    let parts: Vec<f64> =
        (0..tensor.len()).into_par_iter().step_by(CHUNK * WORD).map(part).collect();
    parts.iter().sum()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use congruence_schema::Dtype;

    use super::*;

    /// The same survey, one element at a time and with no chunks.
    fn plain(pair: Pair, declared: Tolerance) -> (Difference, Option<ErrorMap>, Vec<usize>) {
        let dtype = pair.ours.dtype();
        let usual_rel = Tolerance::usual(dtype).line(dtype).map_or(0.0, |line| line.rel);
        let poison = poison(dtype).map(u64::from);
        let terms = Terms { line: declared.line(dtype), usual_rel, least_normal: 0.0, poison };
        let mut difference = Difference { len: pair.len() as u64, ..Difference::default() };
        let mut map = ErrorMap::covering(pair.ours.shape()).unwrap();
        for at in (0..pair.len()).filter(|&at| pair.differs(at)) {
            map.raise_at(at, difference.note(pair, at, terms));
        }
        let apart = (0..pair.len()).filter(|&at| pair.gap(at) > 0.0).collect();
        (difference.clone(), (difference.diverged > 0).then_some(map), apart)
    }

    /// Sums and the map may be taken in f32.
    fn assert_near(found: f64, due: f64) {
        assert!(found == due || (found / due - 1.0).abs() < 2e-6, "{found} {due}");
    }

    fn assert_plain([ours, stock]: &[Tensor; 2], declared: Tolerance) {
        let pair = Pair { ours, stock };
        let (survey, (due, map, apart)) = (Survey::of(pair, declared), plain(pair, declared));
        let Difference { squares, sizes, .. } = survey.difference;
        assert_near(squares, due.squares);
        assert_near(sizes, squares_of(stock));
        assert_eq!(survey.difference, Difference { squares, sizes, ..due });
        let tiles = |map: Option<ErrorMap>| map.into_iter().flat_map(|it| it.tiles).flatten();
        for (found, due) in tiles(survey.map).zip_eq(tiles(map)) {
            assert_near(found.unwrap_or(-1.0), due.unwrap_or(-1.0));
        }
        let is_equal = |at| pair.differs(at) && pair.gap(at) == 0.0;
        let first =
            |nan| (0..pair.len()).find(|&at| is_equal(at) && ours.value(at).is_nan() == nan);
        assert_eq!(survey.first_equal, [first(false), first(true)]);
        assert!(survey.apart.iter().eq(apart.iter().copied()));

        let least = Format::of(ours.dtype()).unwrap().least_normal();
        let (mut largest, mut squares, extreme) = (0.0_f64, 0.0, survey.extreme.unwrap());
        for &at in &apart {
            let (gap, size) = (pair.gap(at), stock.value(at).abs());
            let share = if size.is_finite() { gap / size.max(least) } else { gap };
            (largest, squares) = (largest.max(share), squares + share * share);
            let is_extreme = size < least || !size.is_finite() || !ours.value(at).is_finite();
            assert!(!is_extreme || extreme.binary_search(&(at / WORD)).is_ok());
        }
        assert_eq!(survey.shares.largest, largest);
        assert_near(survey.shares.squares, squares);
        let has_content = |&at: &usize| {
            pair.gap(at) > 0.0 || (stock.value(at) != 0.0 && stock.value(at).is_finite())
        };
        assert!(survey.shares.count <= (0..pair.len()).filter(has_content).count() as u64);
    }

    fn mixed(at: usize, seed: u32) -> u64 {
        let bits = (at as u64 + u64::from(seed)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits ^ bits >> 32
    }

    /// Values under `top`, of which a third are moved by up to `reach` steps.
    fn noisy(format: Format, len: usize, seed: u32, top: f64, reach: u64) -> [Vec<u64>; 2] {
        let value = |at| top * (mixed(at, seed) as i64 as f64 / i64::MAX as f64);
        let stock = Vec::from_iter((0..len).map(|at| format.encode(value(at))));
        let moved = |(at, &bits): (usize, &u64)| match mixed(at + len, seed) {
            dice if dice % 3 == 0 => {
                bits.wrapping_add(dice / 3 % (2 * reach + 1)).wrapping_sub(reach)
            }
            _ => bits,
        };
        [stock.iter().enumerate().map(moved).collect(), stock]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 900, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn vectors_change_no_figure(
            seed: u32,
            dtype in prop::sample::select(vec![
                Dtype::Float64, Dtype::Float32, Dtype::Float16, Dtype::Bfloat16,
                Dtype::Float8E4m3, Dtype::Float8E5m2,
            ]),
            range in 0..6_usize,
            reach in prop_oneof![Just(1_u64), 2..40_u64, 1_u64 << 21..1 << 24, Just(1 << 62)],
            shape in prop::sample::select(vec![
                vec![20_001], vec![300, 64], vec![3, 6_501], vec![6_400, 3], vec![19, 1_031],
            ]),
            odd in prop::collection::vec(
                (0..19_200_usize, 1..4_usize, 0..7_usize, prop_oneof![Just(1_usize), 2..1_500_usize], 1..5_usize),
                0..5,
            ),
            share in 0.5..1.5_f64,
        ) {
            let format = Format::of(dtype).unwrap();
            let top = [8.0 * format.least_normal(), 4.0, 4.0, 100.0, 1e-14, format.greatest()][range];
            let mut sides = noisy(format, shape.iter().product(), seed, top, reach);
            let values = [0.0, -0.0, f64::INFINITY, f64::NAN, format.greatest(), -format.greatest()];
            for (at, where_, which, count, step) in odd {
                let bits = values.get(which).map(|&x| format.encode(x));
                let bits = bits.unwrap_or(poison(dtype).unwrap_or(1).into());
                // Beside a run on both sides, the candidate has the other sign in every third.
                for at in (at..19_200).step_by(step).take(count) {
                    (0..2).filter(|side| where_ >> side & 1 == 1).for_each(|side| sides[side][at] = bits);
                    sides[0][at] ^= if count > 1 && at % 3 == 0 { format.encode(-0.0) } else { 0 };
                }
            }
            let rel = share * reach as f64 * format.epsilon();
            let sides = sides.map(|bits| Tensor::from_bits(dtype, &shape, bits).unwrap());
            assert_plain(&sides, Tolerance::Close { abs: 0.0, rel });
        }
    }

    #[test]
    fn a_record_that_f32_rounds_away_is_kept() {
        let least = f32::MIN_POSITIVE.sqrt();
        // Each later pair is further apart than the earlier, by a gap or a share that f32 cannot tell from its.
        for [earlier, later] in [
            [[-least, 4.0], [-1e-9, 4.0]],
            [[1.0 + f32::EPSILON * 3.0, 1.0 + f32::EPSILON * 2.0], [1.0, 1.0 + f32::EPSILON]],
            [[1.999_999_8, 1.999_999_9], [1.999_999_6, 1.999_999_8]],
        ] {
            let side = |side: usize| {
                let value = |at: usize| if at == 2_000 { later[side] } else { earlier[side] };
                Tensor::from_f32(&[4_096], (0..4_096).map(value).collect()).unwrap()
            };
            assert_plain(&[side(0), side(1)], Tolerance::Exact);
        }
    }

    #[test]
    fn chunks_add_up_to_the_same_figures_on_any_number_of_threads() {
        let (shape, declared) = ([4_211, 1_000], Tolerance::usual(Dtype::Float32));
        let mut sides = noisy(Format::F32, 4_211_000, 7, 1.0, 3);
        sides[0][2 * CHUNK * WORD + 5] += 4_000_000;
        let sides = sides.map(|bits| Tensor::from_bits(Dtype::Float32, &shape, bits).unwrap());
        assert_plain(&sides, declared);

        let [one, five] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| Survey::of(Pair { ours: &sides[0], stock: &sides[1] }, declared))
        });
        assert!(one.difference.crossed);
        assert_eq!((one.difference, one.shares), (five.difference, five.shares));
    }
}
