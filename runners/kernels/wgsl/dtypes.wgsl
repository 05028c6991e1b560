// Tensors whose dtype is not the case's. A dtype is known by its code: f32, f16, bf16, e4m3, e5m2,
// int8, uint8, bool and int32 in turn.

fn size_of(code: i32) -> u32 {
    return select(select(1u, 2u, code < 3), 4u, (code == 0) | (code == 8));
}

// An element's bits, given the word that holds it.
fn element_of(code: i32, held: u32, at: i32) -> u32 {
    let size = size_of(code);
    return (held >> (8u * ((u32(at) * size) & 3u))) & (0xffffffffu >> (32u - 8u * size));
}

fn whole_of(code: i32, bits: u32) -> i32 {
    return select(bitcast<i32>(bits), i32(bits ^ 0x80u) - 128, code == 5);
}

fn decoded(code: i32, bits: u32) -> Real {
    if code == 0 { return from_bits(bits); }
    if code == 1 { return from_bits(widen_f16(bits)); }
    if code == 2 { return from_bits(bits << 16u); }
    if code == 4 { return from_bits(widen_f16(bits << 8u)); }
    if code > 4 { return from_whole(whole_of(code, bits)); }
    // An e4m3 is 256 times the f16 with its fields.
    let size = bits & 0x7fu;
    let wide = select(widen_f16(size << 7u) + (8u << 23u), 0u, size == 0u);
    return from_bits(((bits & 0x80u) << 24u) | select(wide, 0x7fc00000u, size == 0x7fu));
}

// The nearest fp8 with so many bits of fraction, or `top` past its range.
fn narrow_fp8(bits: u32, fraction: u32, top: u32, not_a_number: u32) -> u32 {
    let size = bits & MAGNITUDE;
    let least = 129u - (1u << (6u - fraction));
    let normal = min(nearest_even(size - ((least - 1u) << 23u), 23u - fraction), top);
    let dropped = clamp(23u - fraction + least - min(size >> 23u, least), 1u, 31u);
    let number = select(normal, nearest_even((size & 0x7fffffu) | 0x800000u, dropped), size < (least << 23u));
    return ((bits >> 24u) & 0x80u) | select(number, not_a_number, size > INFINITE);
}

// Toward zero and within int32. A NaN gives zero.
fn truncated(bits: u32) -> i32 {
    let size = bits & MAGNITUDE;
    let digits = ((size & 0x7fffffu) | 0x800000u) << 7u;
    let whole = i32(digits >> min(157u - min(size >> 23u, 157u), 31u));
    let number = select(select(whole, 0 - whole, bits >= SIGN), bitcast<i32>(MAGNITUDE + (bits >> 31u)), size >= (158u << 23u));
    return select(number, 0, size > INFINITE);
}

fn encoded(code: i32, x: Real) -> u32 {
    let bits = to_bits(x);
    if code == 0 { return bits; }
    if code == 1 { return narrow_f16(bits); }
    if code == 2 { return narrow_bf16(bits); }
    if code == 3 { return narrow_fp8(bits, 3u, 0x7fu, 0x7fu); }
    if code == 4 { return narrow_fp8(bits, 2u, 0x7cu, 0x7eu); }
    if code == 5 { return bitcast<u32>(clamp(truncated(bits), -128, 127)); }
    if code == 6 { return u32(clamp(truncated(bits), 0, 255)); }
    if code == 7 { return u32((bits & MAGNITUDE) != 0u); }
    return bitcast<u32>(truncated(bits));
}
