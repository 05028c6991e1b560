//! Plain loops, compiled for the widest instruction set at hand.
//!
//! The compiler neither fuses nor reorders float operations, so the bits do not depend on which it is.

use std::sync::LazyLock;

use pulp::Arch;

/// How many partial sums a float sum is split into, whatever the width of a vector.
pub(crate) const LANES: usize = 16;

const BLOCK: usize = 256;

/// The widest instruction set at hand, or a narrower one that `CONGRUENCE_SIMD` names: `avx2` or `none`.
#[inline]
pub fn instruction_set() -> Arch {
    static CHOSEN: LazyLock<Arch> =
        LazyLock::new(|| match (std::env::var("CONGRUENCE_SIMD").as_deref(), Arch::new()) {
            (Ok("none"), _) => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            (Ok("avx2"), Arch::V4(widest)) => Arch::V3(*widest),
            (_, widest) => widest,
        });
    *CHOSEN
}

/// Runs a closure. It and all that it calls must be `#[inline(always)]`: only inlined code is compiled
/// for the instruction set that was chosen.
#[inline(always)]
pub(crate) fn widest<R>(work: impl FnOnce() -> R) -> R {
    instruction_set().dispatch(work)
}

/// A function of each input.
#[inline(always)]
pub(crate) fn map<R: Copy>(inputs: &[f32], function: impl Fn(f32) -> R) -> Vec<R> {
    widest(
        #[inline(always)]
        || {
            // The compiler knows that a block on the stack overlaps nothing that the function reads.
            let (mut block, mut results) =
                ([function(0.0); BLOCK], Vec::with_capacity(inputs.len()));
            for inputs in inputs.chunks(BLOCK) {
                for (result, &input) in block.iter_mut().zip(inputs) {
                    *result = function(input);
                }
                results.extend_from_slice(&block[..inputs.len()]);
            }
            results
        },
    )
}

/// A function of the figures at each place of some lists, which are as long as the first.
#[inline(always)]
pub(crate) fn tabulated<T: Copy, R: Copy + Default, const N: usize>(
    lists: [&[T]; N],
    function: impl Fn([T; N]) -> R,
) -> Vec<R> {
    widest(
        #[inline(always)]
        || {
            // As in `map`, a block on the stack overlaps nothing.
            let (len, mut block) = (lists[0].len(), [R::default(); BLOCK]);
            let mut results = Vec::with_capacity(len);
            for from in (0..len).step_by(BLOCK) {
                let (count, mut parts) = (BLOCK.min(len - from), lists);
                for part in &mut parts {
                    *part = &part[from..][..count];
                }
                for at in 0..count {
                    let mut figures = [parts[0][at]; N];
                    for which in 1..N {
                        figures[which] = parts[which][at];
                    }
                    block[at] = function(figures);
                }
                results.extend_from_slice(&block[..count]);
            }
            results
        },
    )
}

/// The sum of some figures, in [`LANES`] partial sums.
pub(crate) fn total(figures: &[f64]) -> f64 {
    let mut sums = [0.0; LANES];
    add_to(&mut sums, figures, |figure| figure);
    sums.iter().chain(figures.as_chunks::<LANES>().1).sum()
}

/// Whether every input passes a test. It goes on past one that fails, to the end of a block.
#[inline(always)]
pub(crate) fn all(inputs: &[f32], test: impl Fn(f32) -> bool) -> bool {
    widest(
        #[inline(always)]
        || {
            for inputs in inputs.chunks(BLOCK) {
                let mut passed = true;
                for &input in inputs {
                    passed &= test(input);
                }
                if !passed {
                    return false;
                }
            }
            true
        },
    )
}

/// Adds terms to the partial sums in turn. Their number is a multiple of [`LANES`].
#[inline(always)]
pub(crate) fn add_to<T: Copy>(sums: &mut [f64; LANES], terms: &[T], value: impl Fn(T) -> f64) {
    for terms in terms.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            sums[lane] += value(terms[lane]);
        }
    }
}

/// A float that is not negative. As integers those keep their order, and the compiler may then take them in any.
pub(crate) trait Figure: bytemuck::Pod + Into<f64> {
    type Bits: bytemuck::Pod + Ord + Default;
}

impl Figure for f32 {
    type Bits = i32;
}

impl Figure for f64 {
    type Bits = i64;
}

/// The greatest of some figures, or zero of none.
#[inline(always)]
pub(crate) fn greatest<F: Figure>(figures: &[F]) -> f64 {
    let mut most = F::Bits::default();
    for &figure in figures {
        most = most.max(bytemuck::cast(figure));
    }
    bytemuck::cast::<_, F>(most).into()
}

/// Asks for a line of memory that will soon be read.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    // SAFETY: every x86-64 has SSE, and a prefetch of any address reads nothing and cannot fault.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}
