// The strict prelude: IEEE 754 binary32 in integers, rounding to nearest with ties to even.
//
// WGSL lets a driver reassociate, fuse, flush subnormals and assume that there is no NaN. It can do
// none of that to a u32, so a value is its bits from load to store.

alias Real = u32;

const QUIET_NAN = 0x7fc00000u;

// Only for literals, which the compiler folds.
fn real(literal: f32) -> Real { return bitcast<u32>(literal); }

// One of two literals. Mesa takes a plain select of -1 or 0 for a negated float, and gives -0.
fn f_choose(first: bool, a: Real, b: Real) -> Real { return select(b, a ^ 1u, first) ^ u32(first); }

fn from_bits(bits: u32) -> Real { return bits; }
fn to_bits(x: Real) -> u32 { return select(x, QUIET_NAN, is_nan(x)); }
fn bits_of(x: Real) -> i32 { return bitcast<i32>(x); }
fn with_bits(bits: i32) -> Real { return bitcast<u32>(bits); }
fn from_whole(whole: i32) -> Real { return rounded(u32(whole) & SIGN, 157, u32(max(whole, 0 - whole))); }

fn f_abs(x: Real) -> Real { return x & MAGNITUDE; }
fn f_neg(x: Real) -> Real { return x ^ SIGN; }
fn f_sub(a: Real, b: Real) -> Real { return f_add(a, f_neg(b)); }

fn f_less(a: Real, b: Real) -> bool {
    return (max(f_abs(a), f_abs(b)) <= INFINITE) & (rank(a) < rank(b));
}

fn f_at_most(a: Real, b: Real) -> bool { return f_less(a, b) | f_equal(a, b); }
fn f_equal(a: Real, b: Real) -> bool { return !is_nan(a) & (rank(a) == rank(b)); }

// A NaN wins, and of equal values the earlier does.
fn f_max(earlier: Real, later: Real) -> Real {
    return select(earlier, later, f_less(earlier, later) | is_nan(later));
}

fn f_add(a: Real, b: Real) -> Real {
    let swap = f_abs(b) > f_abs(a);
    let large = select(a, b, swap);
    let small = select(b, a, swap);
    let whole = significand(large) << 6u;
    let part = shifted(significand(small) << 6u, scale(large) - scale(small));
    let sum = select(whole + part, whole - part, (a ^ b) >= SIGN);
    let finite = rounded(select(large, a & b, sum == 0u) & SIGN, i32(scale(large)) + 1, sum);
    return select(finite, select(large, QUIET_NAN, (a ^ b) == SIGN), f_abs(large) >= INFINITE);
}

fn f_mul(a: Real, b: Real) -> Real {
    let x = normalised(a);
    let y = normalised(b);
    // The top 31 of the product's 48 bits, from halves of twelve.
    let low = (x.digits & 0xfffu) * (y.digits & 0xfffu);
    let middle = (x.digits >> 12u) * (y.digits & 0xfffu) + (x.digits & 0xfffu) * (y.digits >> 12u);
    let high = (x.digits >> 12u) * (y.digits >> 12u);
    let top = (high << 7u) + ((middle + (low >> 12u)) >> 5u);
    let inexact = u32(((x.digits * y.digits) & 0x1ffffu) != 0u);
    let flip = (a ^ b) & SIGN;
    let finite = rounded(flip, x.power + y.power - 126, top | inexact);
    let largest = max(f_abs(a), f_abs(b));
    let beyond = select(flip | largest, QUIET_NAN, min(f_abs(a), f_abs(b)) == 0u);
    return select(finite, beyond, largest >= INFINITE);
}

fn f_div(a: Real, b: Real) -> Real {
    let x = normalised(a);
    let y = normalised(b);
    // Long division for 30 binary places. A remainder is under 2^24, so it takes eight at a time.
    let divisor = y.digits | 0x800000u;
    let first = (x.digits << 8u) / divisor;
    let after_first = (x.digits << 8u) - first * divisor;
    let second = (after_first << 8u) / divisor;
    let after_second = (after_first << 8u) - second * divisor;
    let third = (after_second << 8u) / divisor;
    let after_third = (after_second << 8u) - third * divisor;
    let fourth = (after_third << 6u) / divisor;
    let inexact = u32((after_third << 6u) != fourth * divisor);
    let quotient = (first << 22u) | (second << 14u) | (third << 6u) | fourth | inexact;

    let flip = (a ^ b) & SIGN;
    let endless = (f_abs(a) == INFINITE) | (f_abs(b) == 0u);
    let finite = select(rounded(flip, x.power - y.power + 127, quotient), flip, f_abs(b) == INFINITE);
    let undefined = is_nan(a) | is_nan(b) | (endless & (f_abs(a) == f_abs(b)));
    return select(select(finite, flip | INFINITE, endless), QUIET_NAN, undefined);
}

fn f_sqrt(a: Real) -> Real {
    let x = normalised(a);
    let unbiased = x.power - 127;
    // One bit of the root from each two of the radicand, as on paper.
    var pending = x.digits << (7u + u32(unbiased & 1));
    var root = 0u;
    var rest = 0u;
    for (var digit = 0u; digit < 26u; digit++) {
        rest = (rest << 2u) | (pending >> 30u);
        pending <<= 2u;
        let trial = (root << 2u) | 1u;
        root = (root << 1u) | u32(rest >= trial);
        rest -= select(0u, trial, rest >= trial);
    }
    let positive = rounded(0u, (unbiased >> 1u) + 127, (root << 5u) | u32(rest != 0u));
    return select(select(positive, QUIET_NAN, a > INFINITE), a, (f_abs(a) == 0u) | (a == INFINITE));
}

fn is_nan(x: Real) -> bool { return f_abs(x) > INFINITE; }

// Orders numbers as integers, with both zeros alike.
fn rank(x: Real) -> i32 { return select(i32(f_abs(x)), -i32(f_abs(x)), x >= SIGN); }

// The biased exponent, which the subnormals share with the least normals.
fn scale(x: Real) -> u32 { return max(f_abs(x) >> 23u, 1u); }

fn significand(x: Real) -> u32 { return f_abs(x) - ((scale(x) - 1u) << 23u); }

// digits × 2^(power − 150), with the leading digit at bit 23 unless it is zero.
struct Normalised { digits: u32, power: i32 }

fn normalised(x: Real) -> Normalised {
    let lift = countLeadingZeros(significand(x)) - 8u;
    return Normalised(significand(x) << lift, i32(scale(x)) - i32(lift));
}

// The value nearest to digits × 2^(power − 157), for digits under 2^31 whose last bit stands for
// whatever was dropped below it.
fn rounded(flip: u32, power: i32, digits: u32) -> Real {
    let lift = countLeadingZeros(digits) - 1u;
    let biased = power - i32(lift);
    let kept = shifted(digits << lift, u32(max(1 - biased, 0)));
    // The hidden bit, and a carry out of the rounding, both add to the exponent.
    let size = (u32(clamp(biased, 1, 255) - 1) << 23u) + nearest_even(kept, 7u);
    return flip | select(min(size, INFINITE), 0u, digits == 0u);
}

// Shifts right, and sets the last bit if any that was set fell off.
fn shifted(digits: u32, by: u32) -> u32 {
    let kept = digits >> min(by, 31u);
    return kept | u32((kept << min(by, 31u)) != digits);
}
