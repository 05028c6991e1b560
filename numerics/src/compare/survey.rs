//! The one pass over two outputs, on every thread. Its figures do not depend on how many there are.

use std::sync::Arc;

use congruence_schema::{Control, Dtype};
use rayon::prelude::*;

use super::difference::{Difference, Line, Terms};
use super::prefilter::{self, Limits, Prefilter, STEP_BITS, at_most};
use super::{ErrorMap, Miss, Pair, Tolerance};
use crate::Tensor;
use crate::float::simd::{LANES, add_squares_to, add_to, prefetch_beyond, widest};
use crate::tensor::places::{BLOCK, Block, Places, WORD, ones};
use crate::tensor::poison;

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
    /// For f32, the words that hold a gap which is subnormal or infinite, in order.
    pub extreme: Option<Vec<usize>>,
}

/// One chunk, part of the way through.
struct Scan<'a> {
    pair: Pair<'a>,
    terms: Terms,
    difference: Difference,
    map: Option<ErrorMap>,
    extreme: Vec<usize>,
    /// The sum of the squares of the oracle's finite values, for f32.
    sizes: f64,
}

impl Survey {
    pub(crate) fn of(pair: Pair, declared: Tolerance) -> Self {
        Self::mapping(pair, declared, ErrorMap::covering(pair.ours.shape()))
    }

    fn mapping(pair: Pair, declared: Tolerance, mut map: Option<ErrorMap>) -> Self {
        let dtype = pair.ours.dtype();
        let terms = Terms {
            line: declared.line(dtype),
            usual_rel: Tolerance::usual(dtype).line(dtype).map_or(0.0, |Line { rel, .. }| rel),
            poison: poison(dtype).map(u64::from),
        };
        let words = pair.len().div_ceil(WORD);
        let scan = |first: usize| {
            let (difference, extreme) = Default::default();
            let mut scan = Scan { pair, terms, difference, map: map.clone(), extreme, sizes: 0.0 };
            let mut apart = vec![0; CHUNK.min(words - first)];
            scan.run(first, &mut apart);
            (scan, Block::new(apart))
        };
        let (scans, apart): (Vec<Scan>, _) =
            (0..words).into_par_iter().step_by(CHUNK).map(scan).unzip();

        let (mut difference, mut extreme, mut sizes) = (Difference::default(), Vec::new(), 0.0);
        for mut scan in scans {
            difference.append(&scan.difference, 0);
            map.iter_mut().zip(&scan.map).for_each(|(map, part)| map.absorb(part));
            extreme.append(&mut scan.extreme);
            sizes += scan.sizes;
        }
        let is_f32 = dtype == Dtype::Float32;
        let is_needed = difference.squares != 0.0 || matches!(declared, Tolerance::Rms(_));
        difference.sizes = if is_f32 || !is_needed { sizes } else { squares_of(pair.stock) };
        Self {
            map: map.filter(|_| difference.diverged > 0),
            apart: Arc::new(Places::new(apart)),
            extreme: is_f32.then_some(extreme),
            difference,
            miss: None,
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
    fn run(&mut self, first: usize, apart: &mut [u64]) {
        let Pair { ours, stock } = self.pair;
        let (start, end) = (first * WORD, ours.len().min((first + apart.len()) * WORD));
        let mut done = 0;
        if let Some((ours, stock)) = ours.as_f32().zip(stock.as_f32()) {
            let [(ours, _), (stock, tail)] = [ours, stock].map(|it| it[start..end].as_chunks());
            widest(
                #[inline(always)]
                || self.glance_through(first, [ours, stock], &mut apart[..ours.len()]),
            );
            if !self.sizes.is_finite() {
                self.sizes = finite_squares(stock.as_flattened());
            }
            self.sizes += tail.iter().map(|&x| square(x)).sum::<f64>();
            done = ours.len();
        }
        for (at, apart) in apart.iter_mut().enumerate().skip(done) {
            *apart = self.examine(first + at);
        }
    }

    #[inline(always)]
    fn glance_through(&mut self, first: usize, sides: [&[[f32; WORD]]; 2], apart: &mut [u64]) {
        let mut done = 0;
        while done < apart.len() {
            let [ours, stock] = sides.map(|side| &side[done..]);
            done += self.while_quiet(first + done, [ours, stock], &mut apart[done..]);
            if let Some(apart) = apart.get_mut(done) {
                *apart = self.examine(first + done);
                done += 1;
            }
        }
    }

    /// Takes in words up to the first loud one, and returns how many. Its sums stay in registers,
    /// since it calls nothing.
    #[inline(always)]
    fn while_quiet(
        &mut self,
        first: usize,
        sides: [&[[f32; WORD]]; 2],
        apart: &mut [u64],
    ) -> usize {
        let (limits, map) = (Limits::new(&self.difference, self.terms), self.map.as_ref());
        let (mut sizes, mut squares, mut counts) = ([0.0; LANES], [0.0; LANES], [0; STEP_BITS]);
        let cols = map.map_or(usize::MAX, |map| map.size[1]);
        let (mut row, mut col) = (first * WORD / cols, first * WORD % cols);
        let (mut done, mut adjacent) = (0, 0);
        for ((ours, stock), apart) in sides[0].iter().zip(sides[1]).zip(apart) {
            let floor = map.map_or(f64::INFINITY, |map| map.floor(row, col, WORD));
            prefetch_beyond(ours);
            prefetch_beyond(stock);
            add_squares_to(&mut sizes, stock);
            let Prefilter { loud, far, mask, gaps } =
                limits.prefilter([ours, stock], at_most(floor));
            if loud {
                break;
            }
            add_squares_to(&mut squares, &gaps);
            match far {
                true => prefilter::count([ours, stock], mask.count_ones(), &mut counts),
                false => adjacent += u64::from(mask.count_ones()),
            }
            (*apart, done, col) = (mask, done + 1, col + WORD);
            if col >= cols {
                (row, col) = (row + col / cols, col % cols);
            }
        }
        counts[1] += adjacent;
        for (bucket, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            self.difference.diverged += count;
            self.difference.count(bucket, count);
        }
        self.difference.len += (done * WORD) as u64;
        self.difference.squares += squares.iter().sum::<f64>();
        self.sizes += sizes.iter().sum::<f64>();
        done
    }

    /// Takes in a word one element at a time. Returns which of its values differ.
    #[inline(never)]
    fn examine(&mut self, word: usize) -> u64 {
        let (Pair { ours, stock }, from, mut apart) = (self.pair, word * WORD, 0);
        let mut is_extreme = false;
        for bit in ones(ours.differences(stock, from)) {
            let gap = self.difference.note(self.pair, from + bit, self.terms);
            self.map.iter_mut().for_each(|map| map.raise_at(from + bit, gap));
            apart |= u64::from(gap > 0.0) << bit;
            is_extreme |= gap > 0.0 && !(gap as f32).is_normal();
        }
        self.difference.len += WORD.min(ours.len() - from) as u64;
        self.extreme.extend((is_extreme && ours.dtype() == Dtype::Float32).then_some(word));
        apart
    }
}

#[inline(always)]
fn square(x: f32) -> f64 {
    let finite = f64::from(if x.abs() <= f32::MAX { x } else { 0.0 });
    finite * finite
}

fn finite_squares(values: &[f32]) -> f64 {
    let mut sums = [0.0; LANES];
    widest(
        #[inline(always)]
        || add_to(&mut sums, values, square),
    );
    sums.iter().sum()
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

    use super::*;

    /// The same survey with no prefilter and no chunks.
    fn plain(pair: Pair, declared: Tolerance) -> (Difference, Option<ErrorMap>, Vec<usize>) {
        let poison = Some(crate::POISON.into());
        let terms = Terms { line: declared.line(Dtype::Float32), usual_rel: 1.3e-6, poison };
        let mut difference = Difference { len: pair.len() as u64, ..Difference::default() };
        let mut map = ErrorMap::covering(pair.ours.shape()).unwrap();
        for at in (0..pair.len()).filter(|&at| pair.differs(at)) {
            map.raise_at(at, difference.note(pair, at, terms));
        }
        let apart = (0..pair.len()).filter(|&at| pair.gap(at) > 0.0).collect();
        (difference.clone(), (difference.diverged > 0).then_some(map), apart)
    }

    fn assert_plain([ours, stock]: [Vec<u32>; 2], shape: &[usize], declared: Tolerance) {
        let [ours, stock] = [ours, stock].map(|bits| {
            Tensor::from_bits(Dtype::Float32, shape, bits.into_iter().map(u64::from)).unwrap()
        });
        let pair = Pair { ours: &ours, stock: &stock };
        let (survey, (due, map, apart)) = (Survey::of(pair, declared), plain(pair, declared));
        let (found, squares) = (survey.difference.squares, due.squares);
        assert!(found == squares || (found / squares - 1.0).abs() < 1e-9, "{found} {squares}");
        assert_eq!(Difference { squares, sizes: 0.0, ..survey.difference.clone() }, due);
        assert_eq!(survey.map, map);
        assert!(survey.apart.iter().eq(apart.iter().copied()));

        let (found, due) =
            (survey.difference.relative_error(), (squares / squares_of(&stock)).sqrt());
        assert!(found == due || (found / due - 1.0).abs() < 1e-9, "{found} {due}");
        let extreme = apart.iter().filter(|&&at| !(pair.gap(at) as f32).is_normal());
        let mut words: Vec<usize> = extreme.map(|at| at / WORD).collect();
        words.dedup();
        assert_eq!(survey.extreme, Some(words));
    }

    fn mixed(at: usize, seed: u32) -> u32 {
        let bits = (at as u64 + u64::from(seed)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
    }

    /// Values in a few binades, of which a third are moved by up to `reach` steps.
    fn noisy(len: usize, seed: u32, binade: u32, reach: u32) -> [Vec<u32>; 2] {
        let stock = (0..len).map(|at| (mixed(at, seed) & 0x80ff_ffff) + (binade << 23));
        let stock: Vec<u32> = stock.collect();
        let moved = |(at, &bits): (usize, &u32)| match mixed(at + len, seed) {
            dice if dice % 3 == 0 => {
                bits.wrapping_add(dice / 3 % (2 * reach + 1)).wrapping_sub(reach)
            }
            _ => bits,
        };
        [stock.iter().enumerate().map(moved).collect(), stock]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_glance_changes_no_figure(
            seed: u32,
            binade in prop_oneof![0..30_u32, 120..130_u32, 250..255_u32],
            reach in prop_oneof![Just(1_u32), 2..40_u32, 1_u32 << 21..1 << 24],
            shape in prop::sample::select(vec![vec![40_001], vec![600, 64], vec![3, 13_001]]),
            odd in prop::collection::vec((0..38_400_usize, 0..2_usize, prop_oneof![
                any::<u32>(),
                prop::sample::select(vec![0, 1, 1 << 31, 0x7f80_0000, 0x7f7f_ffff, crate::POISON]),
            ]), 0..3),
            share in 0.5..1.5_f64,
        ) {
            let mut sides = noisy(shape.iter().product(), seed, binade, reach);
            odd.into_iter().for_each(|(at, side, bits)| sides[side][at] = bits);
            let rel = share * f64::from(reach) * f64::from(f32::EPSILON);
            assert_plain(sides, &shape, Tolerance::Close { abs: 0.0, rel });
        }
    }

    #[test]
    fn chunks_add_up_to_the_same_figures_on_any_number_of_threads() {
        let (shape, declared) = ([4_211, 1_000], Tolerance::usual(Dtype::Float32));
        let mut sides = noisy(4_211_000, 7, 126, 3);
        sides[0][2 * CHUNK * WORD + 5] += 400;
        assert_plain(sides.clone(), &shape, declared);

        let [ours, stock] =
            sides.map(|it| Tensor::from_f32(&shape, bytemuck::cast_vec(it)).unwrap());
        let [one, five] = [1, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| Survey::of(Pair { ours: &ours, stock: &stock }, declared))
        });
        assert!(one.difference.crossed);
        assert_eq!(one.difference, five.difference);
    }
}
