//! A bounded sample of two outputs that differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Dtype;

/// The same run of elements from a kernel's output and from its oracle's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Excerpt {
    /// The element type.
    pub dtype: Dtype,
    /// The row-major position of the first element.
    pub start: u64,
    /// The kernel's elements, as little-endian bytes in hex.
    pub ours: String,
    /// The oracle's, likewise.
    pub stock: String,
    /// Where in the whole output the differences lie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<Sketch>,
}

/// A coarse map of an output's differences. The output is laid out as a matrix, and cut into tiles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sketch {
    /// The matrix's rows and columns.
    pub size: [usize; 2],
    /// The rows and columns in one tile.
    pub tile: [usize; 2],
    /// Whether the rows are consecutive stretches of one axis.
    pub wrapped: bool,
    /// Two to this power is the greatest finite difference, rounded up.
    pub top: i32,
    /// A character for each tile's largest difference, row by row: `.` for the same bits, `=` for equal
    /// values, `!` for one that is not finite, or a digit in base 32 that counts halvings from `top`.
    pub tiles: String,
}

impl Excerpt {
    /// The most elements that are kept of each side.
    pub const ELEMENTS: usize = 32;

    /// Cuts it from two outputs' little-endian bytes, around one element.
    pub fn around(at: usize, dtype: Dtype, [ours, stock]: [&[u8]; 2]) -> Self {
        let (size, count) = (dtype.size(), ours.len().min(stock.len()) / dtype.size());
        let end = (at.saturating_sub(Self::ELEMENTS / 2) + Self::ELEMENTS).min(count);
        let start = end.saturating_sub(Self::ELEMENTS);
        let cut = |bytes: &[u8]| hex::encode(&bytes[start * size..end * size]);
        Self { dtype, start: start as u64, ours: cut(ours), stock: cut(stock), map: None }
    }
}
