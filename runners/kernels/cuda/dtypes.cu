// Tensors whose dtype is not the case's. A dtype is known by its code: f32, f16, bf16, e4m3, e5m2,
// int8, uint8, bool and int32 in turn.

__device__ unsigned size_of(int code) { return code == 0 || code == 8 ? 4 : code < 3 ? 2 : 1; }

__device__ unsigned element_of(int code, const unsigned char* tensor, int at) {
    unsigned bits = 0;
    for (unsigned byte = 0; byte < size_of(code); byte++) {
        bits |= static_cast<unsigned>(tensor[at * size_of(code) + byte]) << (8 * byte);
    }
    return bits;
}

__device__ void store_bits(int code, unsigned char* tensor, int at, unsigned bits) {
    for (unsigned byte = 0; byte < size_of(code); byte++) {
        tensor[at * size_of(code) + byte] = (bits >> (8 * byte)) & 0xffu;
    }
}

__device__ int whole_of(int code, unsigned bits) {
    return code == 5 ? static_cast<int>(bits ^ 0x80u) - 128 : static_cast<int>(bits);
}

__device__ Real decoded(int code, unsigned bits) {
    if (code == 0) return from_bits(bits);
    if (code == 1) return from_bits(widen_f16(bits));
    if (code == 2) return from_bits(bits << 16);
    if (code == 4) return from_bits(widen_f16(bits << 8));
    if (code > 4) return from_whole(whole_of(code, bits));
    // An e4m3 is 256 times the f16 with its fields.
    const unsigned size = bits & 0x7fu, wide = size == 0 ? 0 : widen_f16(size << 7) + (8u << 23);
    return from_bits(((bits & 0x80u) << 24) | (size == 0x7fu ? 0x7fc00000u : wide));
}

// The nearest fp8 with so many bits of fraction, or `top` past its range.
__device__ unsigned narrow_fp8(unsigned bits, unsigned fraction, unsigned top, unsigned not_a_number) {
    const unsigned sign = (bits & SIGN) >> 24, size = bits & MAGNITUDE, least = 129u - (1u << (6 - fraction));
    if (size > INFINITE) return sign | not_a_number;
    if (size >= (least << 23)) return sign | min(nearest_even(size - ((least - 1) << 23), 23 - fraction), top);
    return sign | nearest_even((size & 0x7fffffu) | 0x800000u, min(23 - fraction + least - (size >> 23), 31u));
}

// Toward zero and within int32. A NaN gives zero.
__device__ int truncated(unsigned bits) {
    const unsigned size = bits & MAGNITUDE;
    if (size > INFINITE) return 0;
    if (size >= (158u << 23)) return static_cast<int>(MAGNITUDE + (bits >> 31));
    const int whole = (((size & 0x7fffffu) | 0x800000u) << 7) >> min(157u - (size >> 23), 31u);
    return bits >= SIGN ? -whole : whole;
}

__device__ unsigned encoded(int code, Real x) {
    const unsigned bits = to_bits(x);
    if (code == 0) return bits;
    if (code == 1) return narrow_f16(bits);
    if (code == 2) return narrow_bf16(bits);
    if (code == 3) return narrow_fp8(bits, 3, 0x7fu, 0x7fu);
    if (code == 4) return narrow_fp8(bits, 2, 0x7cu, 0x7eu);
    if (code == 5) return min(max(truncated(bits), -128), 127);
    if (code == 6) return min(max(truncated(bits), 0), 255);
    return code == 7 ? (bits & MAGNITUDE) != 0 : truncated(bits);
}
