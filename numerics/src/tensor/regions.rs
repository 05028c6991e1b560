//! The parts of a tensor that a fault keeps to: rows, columns, heads, tiles and bands.

use std::fmt;
use std::ops::AddAssign;

use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use crate::float::simd::widest;
use crate::tensor::decode::RUN;
use crate::tensor::{index_of, strides};

/// The neighbours in a row that are summed first. Every partition but the columns keeps them together.
const CELL: usize = 16;

/// About how many elements one thread sums at a time, and how many are summed before they are shared out.
const PATCH: usize = 1 << 15;
const WAVE: usize = 1 << 20;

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

    /// How many neighbours in a row share a region.
    fn width(&self) -> usize {
        match self.cut {
            Cut::Bands { width } | Cut::Tiles { width, .. } => width,
            _ if self.is_columns() => 1,
            _ => self.cols(),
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
        let (cols, width) = (self.partition.cols(), self.partition.width());
        // The regions of one row have consecutive numbers.
        (0..self.partition.len()).step_by(cols).flat_map(move |row| {
            let nth = self.number.checked_sub(self.partition.region_of(row));
            let first = nth.map_or(cols, |nth| nth.saturating_mul(width).min(cols));
            row + first..row + cols.min(first + width)
        })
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
    sums_of_runs(shape, &|from, run| run.iter_mut().zip(from..).for_each(|(it, at)| *it = each(at)))
}

/// The same, where `fill` gives the figures of up to [`RUN`] elements from a position on.
pub(crate) fn sums_of_runs<T>(
    shape: &[usize],
    fill: &(dyn Fn(usize, &mut [T]) + Sync),
) -> Vec<(Partition, Vec<T>)>
where
    T: Default + AddAssign + Copy + Send + Sync,
{
    let (len, cols) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
    let blank = |it: Partition| (it.clone(), vec![T::default(); it.count()]);
    let mut all = Vec::from_iter(Partition::all(shape).into_iter().map(blank));
    let has_columns = all.iter().any(|(partition, _)| partition.is_columns());
    let (rows, width) = (len / cols, cols.min(RUN));
    let height = (PATCH / width).min(rows);
    let patch = |run: &mut Vec<T>, &(top, left): &(usize, usize)| {
        let (rows, width) = (top..rows.min(top + height), width.min(cols - left));
        let mut cells = Vec::with_capacity(rows.len() * width.div_ceil(CELL));
        let mut columns = vec![T::default(); if has_columns { width } else { 0 }];
        let together = if width == cols { RUN / cols } else { 1 };
        for row in rows.clone().step_by(together) {
            let run = &mut run[..width * together.min(rows.end - row)];
            fill(row * cols + left, run);
            widest(
                #[inline(always)]
                || {
                    for line in run.chunks(width) {
                        for (sum, &it) in columns.iter_mut().zip(line) {
                            *sum += it;
                        }
                        let (whole, rest) = line.as_chunks();
                        for cell in whole {
                            cells.push(cell_total(cell));
                        }
                        cells.extend((!rest.is_empty()).then(|| total(rest)));
                    }
                },
            );
        }
        Patch { top, left, across: width.div_ceil(CELL), cells, columns }
    };
    let corners = iproduct!((0..rows).step_by(height), (0..cols).step_by(width));
    for wave in &corners.chunks(WAVE / (height * width)) {
        let (wave, run) = (Vec::from_iter(wave), || vec![T::default(); RUN]);
        let patches: Vec<Patch<T>> = wave.par_iter().map_init(run, patch).collect();
        let least = if len < PATCH { usize::MAX } else { 1 };
        all.par_iter_mut().with_min_len(least).for_each(|(partition, sums)| {
            patches.iter().for_each(|patch| patch.add_to(partition, sums));
        });
    }
    all
}

/// The sums of a few rows of one band of columns.
struct Patch<T> {
    top: usize,
    left: usize,
    /// The cells in each row.
    across: usize,
    cells: Vec<T>,
    columns: Vec<T>,
}

impl<T: Default + AddAssign + Copy> Patch<T> {
    fn add_to(&self, partition: &Partition, sums: &mut [T]) {
        if partition.is_columns() {
            return sums[self.left..]
                .iter_mut()
                .zip(&self.columns)
                .for_each(|(sum, &it)| *sum += it);
        }
        if partition.cut == Cut::Whole {
            return sums[0] += total(&self.cells);
        }
        let (cols, together) = (partition.cols(), partition.width().div_ceil(CELL));
        for (cells, row) in self.cells.chunks(self.across).zip(self.top..) {
            let sums = &mut sums[partition.region_of(row * cols + self.left)..];
            sums.iter_mut()
                .zip(cells.chunks(together))
                .for_each(|(sum, cells)| *sum += total(cells));
        }
    }
}

#[inline]
fn total<T: Default + AddAssign + Copy>(figures: &[T]) -> T {
    let mut sum = T::default();
    figures.iter().for_each(|&figure| sum += figure);
    sum
}

/// In four partial sums, which share a vector.
#[inline(always)]
fn cell_total<T: AddAssign + Copy>(cell: &[T; CELL]) -> T {
    let mut sums = [cell[0], cell[1], cell[2], cell[3]];
    for at in sums.len()..CELL {
        sums[at % 4] += cell[at];
    }
    let [mut even, mut odd, third, fourth] = sums;
    even += third;
    odd += fourth;
    even += odd;
    even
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
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)+
            }
        }
    };
}
pub(crate) use summable;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_region_has_the_sum_of_its_members() {
        let shapes: [&[usize]; 7] =
            [&[], &[9_001], &[3_000, 13], &[3, 5_000], &[2, 3, 70, 600], &[40, 1], &[17, 1, 300]];
        for shape in shapes {
            let (len, figure) = (shape.iter().product(), |at: usize| (at * at % 1_009) as f64);
            for (partition, found) in sums(shape, figure) {
                let mut due = vec![0.0; found.len()];
                (0..len).for_each(|at| due[partition.region_of(at)] += figure(at));
                assert_eq!(found, due, "{partition:?}");
                let region = Region { number: found.len() * 2 / 3, partition };
                assert!(region.members().eq((0..len).filter(|&at| region.contains(at))));
            }
        }
    }
}
