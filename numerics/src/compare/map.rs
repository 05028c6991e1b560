//! Where in a tensor the differences lie.

use congruence_schema::{Sketch, Verdict};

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
    /// infinity on one side only is an infinite difference.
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

    /// A difference that would raise no tile under so many elements in a row. It is negative if
    /// they leave that row.
    #[inline(always)]
    pub(super) fn floor(&self, row: usize, col: usize, count: usize) -> f64 {
        if col + count > self.size[1] {
            return -1.0;
        }
        let (down, across) = (self.tile[0].trailing_zeros(), self.tile[1].trailing_zeros());
        let mut least = f64::INFINITY;
        for tile in &self.tiles[row >> down][col >> across..((col + count - 1) >> across) + 1] {
            let largest = tile.unwrap_or(-1.0);
            least = if largest < least { largest } else { least };
        }
        least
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

    fn raise(&mut self, [row, col]: [usize; 2], gap: f64) {
        let largest = &mut self.tiles[row][col];
        *largest = Some(gap.max(largest.unwrap_or(0.0)));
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
