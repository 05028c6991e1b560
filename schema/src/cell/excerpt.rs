//! A bounded sample of two outputs that differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Dtype, Real};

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
    /// For an op on signals, the one that holds the worst element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spectra: Option<Spectra>,
    /// For an op on images or volumes, the planes through the worst element.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slices: Option<Slices>,
}

/// One image of an output, or three slices of one volume.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Slices {
    /// The element that they pass through.
    pub index: Vec<usize>,
    /// The value of the lowest level.
    pub low: Real,
    /// That of the highest.
    pub high: Real,
    /// The difference of the highest level.
    pub top: Real,
    /// One for an image, and three for a volume.
    pub planes: Vec<Plane>,
}

/// The pixels of one plane, row by row. Each is a level as a digit in base 32, or `!` if it is not finite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plane {
    /// The output's axes that run down it and across it.
    pub axes: [usize; 2],
    /// Their lengths.
    pub size: [usize; 2],
    /// A pixel stands for a square of elements with this side, and shows the one that differs most.
    pub step: usize,
    /// The kernel's.
    pub ours: String,
    /// The oracle's.
    pub stock: String,
    /// The size of their difference, rounded up.
    pub residual: String,
}

impl Plane {
    /// How many levels there are.
    pub const LEVELS: u32 = 32;
    /// What a value that is not finite has in place of one.
    pub const NOT_FINITE: char = '!';

    /// Its rows and columns of pixels, and the levels of the kernel, the oracle and the residual, unless they
    /// are malformed.
    pub fn levels(&self) -> Option<([usize; 2], [Levels; 3])> {
        let pixels @ [rows, cols] =
            (self.step > 0).then(|| self.size.map(|it| it.div_ceil(self.step)))?;
        let levels = [&self.ours, &self.stock, &self.residual]
            .map(|it| Vec::from_iter(it.chars().map(|digit| digit.to_digit(Self::LEVELS))));
        let count = rows.checked_mul(cols).filter(|&count| count > 0)?;
        levels.iter().all(|it| it.len() == count).then_some((pixels, levels))
    }
}

/// Nothing stands for a value that is not finite.
type Levels = Vec<Option<u32>>;

/// The levels of one signal in the kernel's output, in the oracle's, and in their difference.
///
/// Each is a byte in hex for every `step` points: how many decibels the largest of those lies below `top`.
/// `fe` is anything lower, zero too, and `ff` is a value that is not finite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spectra {
    /// What the points are.
    pub across: Across,
    /// The signal's number among the output's rows, or among the frames of all of them.
    pub signal: u64,
    /// How many points it has.
    pub points: u64,
    /// How many of those share a level.
    pub step: u64,
    /// The highest level, in decibels of amplitude above 1.
    pub top: i32,
    /// The kernel's levels.
    pub ours: String,
    /// The oracle's.
    pub stock: String,
    /// Those of their difference.
    pub residual: String,
}

/// What the points of [`Spectra`] are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Across {
    /// The output's own bins or bands.
    Bins,
    /// The bins of a transform of the output, which is a waveform.
    Frequencies,
    /// The output's own frames.
    Frames,
}

impl Spectra {
    /// The byte for silence.
    pub const SILENT: u8 = 0xfe;
    /// The byte for a value that is not finite.
    pub const NOT_FINITE: u8 = 0xff;

    /// The bytes of the kernel, the oracle and the residual, unless they are malformed.
    pub fn levels(&self) -> Option<[Vec<u8>; 3]> {
        let [ours, stock, residual] =
            [&self.ours, &self.stock, &self.residual].map(|it| hex::decode(it).ok());
        let all = [ours?, stock?, residual?];
        let count = (self.step > 0).then(|| self.points.div_ceil(self.step))?;
        all.iter().all(|it| it.len() as u64 == count && count > 0).then_some(all)
    }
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
        Self {
            dtype,
            start: start as u64,
            ours: cut(ours),
            stock: cut(stock),
            map: None,
            spectra: None,
            slices: None,
        }
    }
}
