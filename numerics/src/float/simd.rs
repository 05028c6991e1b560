//! Plain loops, compiled for the widest instruction set at hand.
//!
//! The compiler neither fuses nor reorders float operations, so the bits do not depend on which it is.

/// How many partial sums a float sum is split into, whatever the width of a vector.
pub(crate) const LANES: usize = 16;

const BLOCK: usize = 256;

/// Runs a closure. It and all that it calls must be `#[inline(always)]`: only inlined code is compiled
/// for the instruction set that was chosen.
#[inline(always)]
pub(crate) fn widest<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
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

/// The same for their squares. Those are exact in f64, so fusing changes no bit.
#[inline(always)]
pub(crate) fn add_squares_to(sums: &mut [f64; LANES], terms: &[f32]) {
    for terms in terms.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            let term = f64::from(terms[lane]);
            sums[lane] = term.mul_add(term, sums[lane]);
        }
    }
}

/// Asks for what lies a little beyond some values, since the processor's own prefetcher stops at each page.
#[inline(always)]
pub(crate) fn prefetch_beyond(values: &[f32]) {
    const AHEAD: usize = 512;
    for line in values.as_chunks::<LANES>().0 {
        let _address = line.as_ptr().wrapping_add(AHEAD);
        // SAFETY: every x86-64 has SSE, and a prefetch of any address reads nothing and cannot fault.
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        unsafe {
            std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T0);
        }
    }
}
