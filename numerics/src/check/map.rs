//! Where in a tensor the differences lie.

use crate::judge::Pair;

/// The most tiles down, and across.
const TILES: [usize; 2] = [48, 96];

/// The tensor as a matrix, cut into tiles. Its columns are the last axis; a tensor with one long
/// axis is wrapped into rows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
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
    pub(super) fn of(pair: Pair) -> Option<Self> {
        pair.differing().next()?;
        let (len, last) = (pair.len(), pair.ours.shape().iter().rfind(|&&length| length > 1));
        let wrapped = last == Some(&len) && len > TILES[1];
        // A power of two, so that blocks of threads line up.
        let cols =
            if wrapped { (2 * len).isqrt().next_power_of_two() } else { *last.unwrap_or(&1) };
        let size = [len.div_ceil(cols), cols];
        let tile = [0, 1].map(|axis| size[axis].div_ceil(TILES[axis]).next_power_of_two());
        let mut tiles = vec![vec![None; size[1].div_ceil(tile[1])]; size[0].div_ceil(tile[0])];
        let [down, across] = tile.map(usize::ilog2);
        pair.differing().for_each(|at| {
            let largest: &mut Option<f64> = &mut tiles[(at / cols) >> down][(at % cols) >> across];
            *largest = Some(pair.gap(at).max(largest.unwrap_or(0.0)));
        });
        Some(Self { size, tile, wrapped, tiles })
    }
}
