//! The parts of a tensor that a fault keeps to: rows, columns, heads, tiles and bands.

use std::fmt;
use std::ops::AddAssign;

use rayon::prelude::*;

use crate::tensor::{index_of, strides};

/// The neighbours in a row that are summed first. Every partition but the columns keeps them together.
const CELL: usize = 16;

/// A partition whose regions have fewer elements is left to the tests of single elements.
const FEWEST: usize = 16;

/// One way to cut a tensor into regions.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Cut {
    /// Into one region.
    Whole,
    /// By the index along one axis.
    Axis { axis: usize, stride: usize, length: usize },
    /// By the indices along the first few axes.
    Leading { axes: usize, stride: usize },
    /// Into the same runs of columns in every row.
    Bands { width: usize },
    /// Each matrix into tiles. The rows of one matrix, and of a tile.
    Tiles { rows: usize, height: usize, width: usize },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Partition {
    cut: Cut,
    shape: Vec<usize>,
}

/// One region of a partition.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Region {
    pub partition: Partition,
    pub number: usize,
}

impl Partition {
    /// Those of a shape, the whole first.
    pub(crate) fn all(shape: &[usize]) -> Vec<Self> {
        let (steps, len) = (strides(shape), shape.iter().product::<usize>());
        let rows = shape.len().checked_sub(2).map_or(1, |axis| shape[axis]);
        let axes = shape.iter().zip(&steps).enumerate();
        let mut cuts = vec![Cut::Whole];
        cuts.extend(axes.map(|(axis, (&length, &stride))| Cut::Axis { axis, stride, length }));
        cuts.extend((2..shape.len()).map(|axes| Cut::Leading { axes, stride: steps[axes - 1] }));
        cuts.extend([16, 128, 4096].map(|width| Cut::Bands { width }));
        if rows > 1 {
            let sizes = [(16, 16), (64, 64), (1, 256)];
            cuts.extend(sizes.map(|(height, width)| Cut::Tiles { rows, height, width }));
        }
        let all = cuts.into_iter().map(|cut| Self { cut, shape: shape.to_vec() });
        all.filter(|it| it.cut == Cut::Whole || (2..=len / FEWEST).contains(&it.count())).collect()
    }

    fn cols(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn count(&self) -> usize {
        self.region_of(self.len() - 1) + 1
    }

    /// The number of the region that holds an element.
    #[inline]
    pub(crate) fn region_of(&self, at: usize) -> usize {
        let cols = self.cols();
        match self.cut {
            Cut::Whole => 0,
            Cut::Axis { stride, length, .. } => at / stride % length,
            Cut::Leading { stride, .. } => at / stride,
            Cut::Bands { width } => at % cols / width,
            Cut::Tiles { rows, height, width } => {
                let (matrix, row) = (at / cols / rows, at / cols % rows);
                let strip = matrix * rows.div_ceil(height) + row / height;
                strip * cols.div_ceil(width) + at % cols / width
            }
        }
    }

    fn is_columns(&self) -> bool {
        matches!(self.cut, Cut::Axis { axis, .. } if axis + 1 == self.shape.len())
    }

    /// Some of its regions, in ascending order, as words that follow "in".
    pub(crate) fn name(&self, numbers: &[usize]) -> String {
        let (shape, cols) = (&self.shape[..], self.cols());
        let noun = |one: &str| format!("{one}{}", if numbers.len() == 1 { "" } else { "s" });
        let few = |name: &dyn Fn(usize) -> String| {
            let named: Vec<String> = numbers.iter().take(3).map(|&number| name(number)).collect();
            let more = numbers.len() - named.len();
            named.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
        };
        match self.cut {
            Cut::Whole => "the whole output".to_owned(),
            Cut::Axis { axis, .. } => match shape.len() - axis {
                1 => format!("{} {}", noun("column"), listed(numbers)),
                2 => format!("{} {}", noun("row"), listed(numbers)),
                _ => format!("index {} of axis {axis}", listed(numbers)),
            },
            Cut::Leading { axes, .. } => {
                let kind = if axes + 1 == shape.len() { "row" } else { "slice" };
                let index = |number| format!("{:?}", index_of(number, &shape[..axes]));
                format!("{} {}", noun(kind), few(&index))
            }
            Cut::Bands { width } => {
                let kind = if shape.len() > 1 { "columns" } else { "elements" };
                let band = |number: &usize| number * width..cols.min((number + 1) * width);
                format!("{kind} {}", listed(&Vec::from_iter(numbers.iter().flat_map(band))))
            }
            Cut::Tiles { rows, height, width } => {
                let corner = |number: usize| {
                    let (across, down) = (cols.div_ceil(width), rows.div_ceil(height));
                    let row = number / across / down * rows + number / across % down * height;
                    format!("{:?}", index_of(row * cols + number % across * width, shape))
                };
                format!("the {height}x{width} {} at {}", noun("tile"), few(&corner))
            }
        }
    }
}

impl Region {
    pub(crate) fn contains(&self, at: usize) -> bool {
        self.partition.region_of(at) == self.number
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.partition.len()).filter(|&at| self.contains(at))
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.partition.cut == Cut::Whole
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.partition.name(&[self.number]))
    }
}

/// The sum of a figure over each region of each partition. It does not depend on the threads.
pub(crate) fn sums<T>(shape: &[usize], each: impl Fn(usize) -> T + Sync) -> Vec<(Partition, Vec<T>)>
where
    T: Default + AddAssign + Copy + Send + Sync,
{
    let (len, cols) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
    let across = cols.div_ceil(CELL);
    let start = |cell: usize| cell / across * cols + cell % across * CELL;
    let cell = |cell: usize| {
        let mut sum = T::default();
        (0..CELL.min(cols - cell % across * CELL)).for_each(|col| sum += each(start(cell) + col));
        sum
    };
    let cells: Vec<T> = (0..len / cols * across).into_par_iter().map(cell).collect();
    let summed = |partition: Partition| {
        let mut sums = vec![T::default(); partition.count()];
        if partition.is_columns() {
            sums.par_chunks_mut(4 * CELL).enumerate().for_each(|(band, sums)| {
                for first in (band * 4 * CELL..len).step_by(cols) {
                    sums.iter_mut().zip(first..).for_each(|(sum, at)| *sum += each(at));
                }
            });
        } else {
            for (at, &cell) in cells.iter().enumerate() {
                sums[partition.region_of(start(at))] += cell;
            }
        }
        (partition, sums)
    };
    Partition::all(shape).into_par_iter().map(summed).collect()
}

/// The region of each partition whose sums score highest, if that is over 1.
pub(crate) fn highest_scoring<T>(
    sums: &[(Partition, Vec<T>)],
    score: impl Fn(&T) -> f64,
) -> impl Iterator<Item = (Region, f64)> {
    sums.iter().filter_map(move |(partition, sums)| {
        let over = sums.iter().map(&score).enumerate().filter(|&(_, score)| score > 1.0);
        let (number, score) = over.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((Region { partition: partition.clone(), number }, score))
    })
}

/// Ascending numbers, as their first few runs.
pub(crate) fn listed(numbers: &[usize]) -> String {
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    };
    let mut runs: Vec<String> = numbers.chunk_by(|a, b| a + 1 == *b).take(5).map(run).collect();
    if runs.len() == 5 {
        runs[4] = "…".to_owned();
    }
    runs.join(", ")
}

/// Defines a struct of figures that add up field by field.
macro_rules! summable {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default)]
        struct $name { $($(#[$doc])* $field: f64,)+ }

        impl std::ops::AddAssign for $name {
            #[inline]
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)+
            }
        }
    };
}
pub(crate) use summable;
