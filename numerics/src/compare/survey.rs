//! The one pass over two outputs, on every thread. Its figures do not depend on how many there are.

use std::array::from_fn;
use std::sync::Arc;

use congruence_schema::Control;
use rayon::prelude::*;

use super::block::{Steps, Sums, Values, Word};
use super::difference::{Difference, Line, Terms};
use super::map::Mapping;
use super::{ErrorMap, Miss, Pair, Tolerance};
use crate::tensor::decode::RUN;
use crate::tensor::places::{BLOCK, Block, Places, WORD, ones};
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

/// One chunk, part of the way through.
struct Scan<'a> {
    pair: Pair<'a>,
    terms: Terms,
    difference: Difference,
    mapping: Option<Mapping>,
    extreme: Vec<usize>,
    shares: Shares,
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
            let ((difference, extreme, shares), mapping) =
                (Default::default(), map.clone().map(Mapping::new));
            let mut scan = Scan { pair, terms, difference, mapping, extreme, shares };
            let mut apart = vec![0; CHUNK.min(words - first)];
            match (format, dtype.size()) {
                (None, _) => scan.examine_all(first, &mut apart),
                (Some(format), 1) => scan.floats::<u8>(format, first, &mut apart),
                (Some(format), 2) => scan.floats::<u16>(format, first, &mut apart),
                (Some(format), 4) => scan.floats::<u32>(format, first, &mut apart),
                (Some(format), _) => scan.floats::<u64>(format, first, &mut apart),
            }
            (scan, Block::new(apart))
        };
        let (scans, apart): (Vec<Scan>, _) =
            (0..words).into_par_iter().step_by(CHUNK).with_max_len(1).map(scan).unzip();

        let (mut difference, mut extreme, mut shares) =
            (Difference::default(), Vec::new(), Shares::default());
        for mut scan in scans {
            difference.append(&scan.difference, 0);
            map.iter_mut().zip(scan.mapping).for_each(|(map, part)| map.absorb(&part.finish()));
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

impl Scan<'_> {
    /// Goes through as many words as `apart` has, from the word `first` on.
    fn floats<W: Word>(&mut self, format: Format, first: usize, apart: &mut [u64]) {
        let (tensors, marks) = ([self.pair.ours, self.pair.stock], Steps::<W>::marks(format));
        let sides = tensors.map(|it| bytemuck::cast_slice::<u8, W>(it.bytes()));
        let (mut steps, mut values, mut sums) =
            (Steps::new(), Values([[0.0; RUN]; 2]), Sums::default());
        for (apart, from) in apart.chunks_mut(RUN / WORD).zip((first * WORD..).step_by(RUN)) {
            let (following, count) = (sides.map(|it| &it[from..]), RUN.min(self.pair.len() - from));
            match following.map(<[W]>::first_chunk) {
                [Some(ours), Some(stock)] => steps.measure([ours, stock], marks),
                _ => {
                    let padded =
                        |it: &[W]| from_fn(|at| it.get(at).copied().unwrap_or(W::zeroed()));
                    steps.measure(following.map(padded).each_ref(), marks);
                    values = Values([[0.0; RUN]; 2]);
                }
            }
            // An odd run is taken one element at a time, and gives only its sizes here.
            let read = if steps.is_odd { [self.pair.stock; 2] } else { tensors };
            read.iter().zip(&mut values.0).for_each(|(it, out)| it.decode(from, &mut out[..count]));
            let (peaks, Values([gaps, stock])) =
                (values.measure(&mut sums, self.terms, following), &values);
            if steps.is_odd {
                self.examine_all(from / WORD, apart);
                self.extreme.extend((from / WORD..).take(apart.len()));
                continue;
            }
            let found = &mut self.difference;
            found.len += count as u64;
            self.shares.count += steps.content;
            if peaks.gap == 0.0 {
                continue;
            }
            apart.copy_from_slice(&steps.masks[..apart.len()]);
            steps.count(|bucket, count| {
                found.diverged += count;
                found.count(bucket, count);
            });
            let first_with = |is_it: &dyn Fn(W) -> bool| {
                Some(from + steps.each.iter().position(|&it| is_it(it))?)
            };
            found.first = found.first.or_else(|| first_with(&|it| it != W::zeroed()));
            if steps.furthest.into() > found.max_ulp {
                found.max_ulp = steps.furthest.into();
                found.max_ulp_at = first_with(&|it| it == steps.furthest);
            }
            if peaks.gap > found.least_kept() {
                let each = gaps.iter().zip(from..).filter(|(gap, _)| **gap > 0.0);
                each.for_each(|(&gap, at)| found.keep(gap, at));
            }
            found.abs_max = found.abs_max.max(peaks.gap);
            found.rest_max = found.rest_max.max(peaks.rest);
            found.rel_max = found.rel_max.max(peaks.share);
            found.crossed |=
                peaks.over > 0.0 || (peaks.gap.is_infinite() && self.terms.line.is_some());
            self.shares.largest = self.shares.largest.max(peaks.share);
            if peaks.among_subnormals > 0.0 {
                self.extreme.extend((from / WORD..).take(apart.len()));
                if found.rel_max.is_finite() {
                    // `max` passes over the NaN of two zeros.
                    let each = gaps.iter().zip(stock).map(|(gap, stock)| gap / stock.abs());
                    found.rel_max = each.fold(found.rel_max, f64::max);
                }
            }
            self.mapping.iter_mut().for_each(|mapping| mapping.take(from, &gaps[..count]));
        }
        self.difference.squares += sums.squares.iter().sum::<f64>();
        self.difference.sizes += sums.sizes.iter().sum::<f64>();
        self.shares.squares += sums.shares.iter().sum::<f64>();
    }

    /// Takes in some words one element at a time, and notes which of their values differ.
    #[inline(never)]
    fn examine_all(&mut self, first: usize, apart: &mut [u64]) {
        let Pair { ours, stock } = self.pair;
        for (apart, from) in apart.iter_mut().zip((first * WORD..).step_by(WORD)) {
            for bit in ones(ours.differences(stock, from)) {
                let gap = self.difference.note(self.pair, from + bit, self.terms);
                self.mapping.iter_mut().for_each(|it| it.map.raise_at(from + bit, gap));
                *apart |= u64::from(gap > 0.0) << bit;
                let size = stock.value(from + bit).abs().max(self.terms.least_normal);
                let share = gap / size.min(f64::MAX);
                self.shares.largest = self.shares.largest.max(share);
                self.shares.squares += share * share;
            }
            self.difference.len += WORD.min(ours.len() - from) as u64;
        }
    }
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

    fn assert_near(found: f64, due: f64) {
        assert!(found == due || (found / due - 1.0).abs() < 1e-9, "{found} {due}");
    }

    fn assert_plain([ours, stock]: &[Tensor; 2], declared: Tolerance) {
        let pair = Pair { ours, stock };
        let (survey, (due, map, apart)) = (Survey::of(pair, declared), plain(pair, declared));
        let Difference { squares, sizes, .. } = survey.difference;
        assert_near(squares, due.squares);
        assert_near(sizes, squares_of(stock));
        assert_eq!(survey.difference, Difference { squares, sizes, ..due });
        assert_eq!(survey.map, map);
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
            cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn vectors_change_no_figure(
            seed: u32,
            dtype in prop::sample::select(vec![
                Dtype::Float64, Dtype::Float32, Dtype::Float16, Dtype::Bfloat16,
                Dtype::Float8E4m3, Dtype::Float8E5m2,
            ]),
            range in 0..3_usize,
            reach in prop_oneof![Just(1_u64), 2..40_u64, 1_u64 << 21..1 << 24, Just(1 << 62)],
            shape in prop::sample::select(vec![
                vec![20_001], vec![300, 64], vec![3, 6_501], vec![6_400, 3], vec![19, 1_031],
            ]),
            odd in prop::collection::vec((0..19_200_usize, 1..4_usize, 0..7_usize), 0..4),
            share in 0.5..1.5_f64,
        ) {
            let format = Format::of(dtype).unwrap();
            let top = [8.0 * format.least_normal(), 4.0, format.greatest()][range];
            let mut sides = noisy(format, shape.iter().product(), seed, top, reach);
            let values = [0.0, -0.0, f64::INFINITY, f64::NAN, format.greatest(), -format.greatest()];
            for (at, where_, which) in odd {
                let bits = values.get(which).map(|&x| format.encode(x));
                let bits = bits.unwrap_or(poison(dtype).unwrap_or(1).into());
                (0..2).filter(|side| where_ >> side & 1 == 1).for_each(|side| sides[side][at] = bits);
            }
            let rel = share * reach as f64 * format.epsilon();
            let sides = sides.map(|bits| Tensor::from_bits(dtype, &shape, bits).unwrap());
            assert_plain(&sides, Tolerance::Close { abs: 0.0, rel });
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
