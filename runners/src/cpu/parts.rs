//! Splits an output among threads, each of which enters the widest instruction set at hand.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

/// About how many elements are worth a thread's while.
pub(super) const GRAIN: usize = 1 << 14;

/// A kernel that fills one part of an output.
///
/// Everything that `fill` calls with vectors must be `#[inline(always)]`: only inlined code is
/// compiled for the instruction set that was chosen at run time.
pub(super) trait Fill: Sync {
    /// `start` is the position of `out[0]` in the whole output.
    fn fill<S: Simd>(&self, simd: S, start: usize, out: &mut [f32]);
}

/// Fills `out` in parts of `length`.
pub(super) fn fill(arch: Arch, kernel: &impl Fill, out: &mut [f32], length: usize) {
    out.par_chunks_mut(length)
        .enumerate()
        .for_each(|(part, out)| arch.dispatch(Part { kernel, start: part * length, out }));
}

/// A part's length, in whole units.
pub(super) fn whole(unit: usize) -> usize {
    GRAIN.next_multiple_of(unit)
}

struct Part<'a, K> {
    kernel: &'a K,
    start: usize,
    out: &'a mut [f32],
}

impl<K: Fill> WithSimd for Part<'_, K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.kernel.fill(simd, self.start, self.out);
    }
}
