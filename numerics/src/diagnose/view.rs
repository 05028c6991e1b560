//! Other ways to walk a tensor's memory.

use crate::tensor::strides;

/// A strided walk: the element that is found at each row-major position.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct View {
    /// The length and the stride of each axis, the slowest first.
    axes: Vec<(usize, isize)>,
    offset: isize,
    /// How it differs from the plain walk, as words that follow "is" or "reads x".
    pub manner: String,
}

impl View {
    /// Where position `at` really reads, unless that is outside a tensor of `len` elements.
    #[inline]
    pub(super) fn source(&self, mut at: usize, len: usize) -> Option<usize> {
        let mut source = self.offset;
        for &(length, stride) in self.axes.iter().rev() {
            source += (at % length) as isize * stride;
            at /= length;
        }
        usize::try_from(source).ok().filter(|&source| source < len)
    }

    fn plain(shape: &[usize], manner: String) -> Self {
        let strides = strides(shape).into_iter().map(|stride| stride as isize);
        Self { axes: shape.iter().copied().zip(strides).collect(), offset: 0, manner }
    }

    /// Starting `by` elements further on.
    pub(super) fn shifted(len: usize, by: isize) -> Self {
        let side = if by > 0 { "late" } else { "early" };
        let manner =
            format!("from {} too {side} in memory", super::counted(by.unsigned_abs(), "place"));
        Self { offset: by, ..Self::plain(&[len], manner) }
    }

    /// With one axis backward.
    pub(super) fn flipped(shape: &[usize], axis: usize) -> Self {
        let mut view = Self::plain(shape, format!("backward along axis {axis}"));
        let (length, stride) = &mut view.axes[axis];
        view.offset = (*length as isize - 1) * *stride;
        *stride = -*stride;
        view
    }

    /// With one axis stuck at its first index.
    pub(super) fn stuck(shape: &[usize], axis: usize) -> Self {
        let mut view = Self::plain(shape, format!("with index 0 all along axis {axis}"));
        view.axes[axis].1 = 0;
        view
    }

    /// With rows that are `pitch` elements apart.
    pub(super) fn pitched(len: usize, cols: usize, pitch: usize) -> Self {
        let manner = format!("with rows {pitch} elements apart in place of {cols}");
        Self { axes: vec![(len / cols, pitch as isize), (cols, 1)], offset: 0, manner }
    }

    /// Both mistakes that one reordering of the axes allows: memory in that order is taken for
    /// row-major, and the reverse.
    pub(super) fn permuted(shape: &[usize], order: &[usize]) -> [Self; 2] {
        let reordered: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        let how = match order {
            [1, 0] => "transposed".to_owned(),
            _ => format!("with its axes in the order {order:?}"),
        };
        let mut gathered = Self::plain(shape, format!("{how}, from {shape:?} to {reordered:?}"));
        gathered.axes = order.iter().map(|&axis| gathered.axes[axis]).collect();
        let mut scattered =
            Self::plain(shape, format!("as if it lay in memory {how}, as {reordered:?}"));
        for (&axis, stride) in order.iter().zip(strides(&reordered)) {
            scattered.axes[axis].1 = stride as isize;
        }
        [scattered, gathered]
    }
}
