//! Where in a tensor the differences lie.

use congruence_schema::{Sketch, Verdict};

use crate::float::simd::{Figure, greatest, widest};

/// The most tiles down, and across.
const TILES: [usize; 2] = [48, 96];

/// The same for the map that a ledger keeps, where a cell has 1 KB in all.
const SKETCHED: [usize; 2] = [16, 32];

/// The base of a sketch's digits.
const STEPS: u32 = 32;

/// The tensor as a matrix, cut into tiles. Its columns are the last axis; a tensor with one long
/// axis is wrapped into rows.
#[derive(Debug, Clone, PartialEq)]
pub struct ErrorMap {
    /// The matrix's rows and columns.
    pub size: [usize; 2],
    /// The rows and columns in one tile.
    pub tile: [usize; 2],
    /// Whether the rows are consecutive stretches of one axis.
    pub wrapped: bool,
    /// Each tile's largest difference, row by row; `None` where all its bits agree. A NaN or an
    /// infinity on one side only is an infinite difference. Between f32 values it may be rounded to f32.
    pub tiles: Vec<Vec<Option<f64>>>,
}

impl ErrorMap {
    /// A blank map of a tensor, unless that has no elements.
    pub(super) fn covering(shape: &[usize]) -> Option<Self> {
        let (len, last) = (shape.iter().product(), shape.iter().rfind(|&&length| length > 1));
        let wrapped = last == Some(&len) && len > TILES[1];
        // A power of two, so that blocks of threads line up.
        let cols =
            if wrapped { (2 * len).isqrt().next_power_of_two() } else { *last.unwrap_or(&1) };
        (len > 0).then(|| Self::blank([len.div_ceil(cols), cols], TILES, wrapped))
    }

    /// Takes in the difference at a row-major position.
    #[inline]
    pub(super) fn raise_at(&mut self, at: usize, gap: f64) {
        let ([down, across], cols) = (self.tile.map(usize::trailing_zeros), self.size[1]);
        self.raise([(at / cols) >> down, (at % cols) >> across], gap);
    }

    /// Takes in another map of the same tensor.
    pub(super) fn absorb(&mut self, other: &Self) {
        for (largest, &other) in self.tiles.iter_mut().flatten().zip(other.tiles.iter().flatten()) {
            *largest = if other > *largest { other } else { *largest };
        }
    }

    /// The same map, for differences that are all between equal values.
    pub(super) fn of_equal_values(mut self) -> Self {
        self.tiles.iter_mut().flatten().flatten().for_each(|gap| *gap = 0.0);
        self
    }

    /// Takes in the differences from a row-major position on. A zero stands for the same bits.
    #[inline(always)]
    fn raise_along(&mut self, at: usize, mut gaps: &[impl Figure]) {
        let ([down, across], cols) = (self.tile.map(usize::trailing_zeros), self.size[1]);
        let (mut row, mut col) = (at / cols, at % cols);
        while !gaps.is_empty() {
            let end = cols.min(((col >> across) + 1) << across);
            let (within, rest) = gaps.split_at(gaps.len().min(end - col));
            let gap = greatest(within);
            if gap > 0.0 {
                self.raise([row >> down, col >> across], gap);
            }
            (gaps, row, col) = if end == cols { (rest, row + 1, 0) } else { (rest, row, end) };
        }
    }

    /// What a ledger keeps of a map, with each difference to within a factor of two. Nothing, if the
    /// sketch does not agree with its own sizes.
    pub fn from_sketch(&Sketch { size, tile, wrapped, top, ref tiles }: &Sketch) -> Option<Self> {
        let mut map = Self::blank(size, SKETCHED, wrapped);
        let mut signs = tiles.chars();
        for largest in map.tiles.iter_mut().flatten() {
            *largest = match signs.next()? {
                '.' => None,
                '=' => Some(0.0),
                '!' => Some(f64::INFINITY),
                digit => Some((f64::from(top) - f64::from(digit.to_digit(STEPS)?)).exp2()),
            };
        }
        (map.tile == tile && !size.contains(&0) && signs.next().is_none()).then_some(map)
    }

    /// Gives a verdict's sample the sketch of this map.
    pub(crate) fn sketch_for(&self, verdict: &mut Verdict) {
        let mut coarse = Self::blank(self.size, SKETCHED, self.wrapped);
        let [down, across] = [0, 1].map(|axis| coarse.tile[axis] / self.tile[axis]);
        for (row, line) in self.tiles.iter().enumerate() {
            for (col, gap) in line.iter().enumerate().filter_map(|(col, gap)| Some((col, (*gap)?)))
            {
                coarse.raise([row / down, col / across], gap);
            }
        }
        // From the exponent's bits, so that every host writes the same sketch.
        let power = |gap: f64| (gap.next_down().to_bits() >> 52) as i32 - 1022;
        let gaps = || coarse.tiles.iter().flatten().copied();
        let finite = gaps().flatten().filter(|&gap| gap > 0.0 && gap.is_finite());
        let top = finite.map(power).max().unwrap_or(0);
        let sign = |gap: Option<f64>| match gap {
            None => Some('.'),
            Some(0.0) => Some('='),
            Some(f64::INFINITY) => Some('!'),
            Some(gap) => char::from_digit(top.abs_diff(power(gap)).min(STEPS - 1), STEPS),
        };
        let (Self { size, tile, wrapped, .. }, tiles) =
            (&coarse, gaps().filter_map(sign).collect());
        if let Some(excerpt) = &mut verdict.excerpt {
            excerpt.map = Some(Sketch { size: *size, tile: *tile, wrapped: *wrapped, top, tiles });
        }
    }

    fn blank(size: [usize; 2], most: [usize; 2], wrapped: bool) -> Self {
        let tile = [0, 1].map(|axis| size[axis].div_ceil(most[axis]).next_power_of_two());
        let tiles = vec![vec![None; size[1].div_ceil(tile[1])]; size[0].div_ceil(tile[0])];
        Self { size, tile, wrapped, tiles }
    }

    #[inline]
    fn raise(&mut self, [row, col]: [usize; 2], gap: f64) {
        let largest = &mut self.tiles[row][col];
        *largest = Some(gap.max(largest.unwrap_or(0.0)));
    }
}

/// A map that takes in differences in the order of their positions.
pub(super) struct Mapping {
    pub map: ErrorMap,
    /// Where tiles are narrower than a few vectors: the largest difference so far in each column of a few
    /// rows, on which the other rows of their tiles are laid.
    columns: Vec<f64>,
    /// The position at which those tiles begin.
    band: Option<usize>,
}

impl Mapping {
    pub(super) fn new(map: ErrorMap) -> Self {
        let (cols, [height, width]) = (map.size[1], map.tile);
        let rows = if width < 64 { 256_usize.div_ceil(cols).min(height) } else { 0 };
        Self { map, columns: vec![0.0; rows * cols], band: None }
    }

    /// Takes in the differences from a position on. A zero stands for the same bits.
    pub(super) fn take(&mut self, mut at: usize, mut gaps: &[impl Figure]) {
        let (period, band_len) = (self.columns.len(), self.map.tile[0] * self.map.size[1]);
        widest(
            #[inline(always)]
            || {
                if period == 0 {
                    return self.map.raise_along(at, gaps);
                }
                while !gaps.is_empty() {
                    let band = at - at % band_len;
                    if self.band != Some(band) {
                        self.settle();
                        self.band = Some(band);
                    }
                    let first = (at - band) % period;
                    let count = gaps.len().min(period - first).min(band + band_len - at);
                    for (most, &gap) in self.columns[first..].iter_mut().zip(&gaps[..count]) {
                        *most = if gap.into() > *most { gap.into() } else { *most };
                    }
                    (at, gaps) = (at + count, &gaps[count..]);
                }
            },
        );
    }

    pub(super) fn finish(mut self) -> ErrorMap {
        self.settle();
        self.map
    }

    fn settle(&mut self) {
        if let Some(band) = self.band.take() {
            self.map.raise_along(band, &self.columns);
            self.columns.fill(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::{Pair, judged};
    use crate::{Tensor, Tolerance};

    #[test]
    fn a_sketch_keeps_the_place_and_the_order_of_each_difference() {
        let stock = vec![0.0; 100 * 200];
        let mut ours = stock.clone();
        (ours[0], ours[99 * 200 + 199], ours[50 * 200], ours[199]) = (3.0, 0.25, f32::NAN, -0.0);
        let [ours, stock] = [ours, stock].map(|it| Tensor::from_f32(&[100, 200], it).unwrap());
        let pair = Pair { ours: &ours, stock: &stock };
        let (verdict, _) = judged(pair, None, Tolerance::Exact, Default::default());
        let sketch = verdict.excerpt.unwrap().map.unwrap();

        let map = ErrorMap::from_sketch(&sketch).unwrap();
        let mut due = vec![vec![None; 25]; 13];
        (due[0][0], due[12][24], due[6][0], due[0][24]) =
            (Some(4.0), Some(0.25), Some(f64::INFINITY), Some(0.0));
        assert_eq!((map.tile, map.tiles), ([8, 8], due));
        for size in [[0, 200], [100, 100], [usize::MAX; 2]] {
            assert_eq!(ErrorMap::from_sketch(&Sketch { size, ..sketch.clone() }), None);
        }
    }
}
