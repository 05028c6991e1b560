// Tensors are arrays of 32-bit words, each of which holds one f32 or two 16-bit elements. The
// conversions use integers, so they need no f16 feature and no driver can round them otherwise.

const FLOAT32 = 0u;
const FLOAT16 = 1u;
const BFLOAT16 = 2u;

override STORAGE: u32 = FLOAT32;

const SIGN = 0x80000000u;
const MAGNITUDE = 0x7fffffffu;
const INFINITE = 0x7f800000u;

// The word that holds an element.
fn word(at: u32) -> u32 {
    return select(at >> 1u, at, STORAGE == FLOAT32);
}

// An element, given that word.
fn load(held: u32, at: u32) -> Real {
    if STORAGE == FLOAT32 {
        return from_bits(held);
    }
    let narrow = (held >> (16u * (at & 1u))) & 0xffffu;
    if STORAGE == BFLOAT16 {
        return from_bits(narrow << 16u);
    }
    return from_bits(widen_f16(narrow));
}

fn widen_f16(narrow: u32) -> u32 {
    let size = narrow & 0x7fffu;
    // A subnormal's leading bit moves up to where a normal's hidden bit is.
    let lift = max(countLeadingZeros(size), 21u) - 21u;
    let finite = select((size << (13u + lift)) + ((112u - lift) << 23u), 0u, size == 0u);
    return ((narrow & 0x8000u) << 16u) | select(finite, INFINITE | (size << 13u), size >= 0x7c00u);
}

fn narrow_f16(bits: u32) -> u32 {
    let size = bits & MAGNITUDE;
    let normal = min(nearest_even(size - (112u << 23u), 13u), 0x7c00u);
    let subnormal = nearest_even((size & 0x7fffffu) | 0x800000u, clamp(126u - (size >> 23u), 14u, 31u));
    let number = select(normal, subnormal, size < (113u << 23u));
    return ((bits >> 16u) & 0x8000u) | select(number, 0x7e00u | ((size >> 13u) & 0x3ffu), size > INFINITE);
}

fn narrow_bf16(bits: u32) -> u32 {
    return select(nearest_even(bits, 16u), (bits >> 16u) | 0x40u, (bits & MAGNITUDE) > INFINITE);
}

// Drops so many low bits, at least one, rounding to nearest with ties to even.
fn nearest_even(bits: u32, dropped: u32) -> u32 {
    return (bits + (1u << (dropped - 1u)) - 1u + ((bits >> dropped) & 1u)) >> dropped;
}

// Division by a whole number that is not positive gives zero.
fn quotient(a: i32, b: i32) -> i32 { return select(0, a / max(b, 1), b > 0); }
fn rest(a: i32, b: i32) -> i32 { return a - a / max(b, 1) * max(b, 1); }
