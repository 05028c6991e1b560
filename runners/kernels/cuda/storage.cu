// A tensor's elements are floats, or the 16 bits of an f16 or a bf16. The conversions use integers,
// because NVRTC comes without cuda_fp16.h.

#define FLOAT32 0
#define FLOAT16 1
#define BFLOAT16 2

#ifndef STORAGE
#define STORAGE FLOAT32
#endif

[[maybe_unused]] constexpr unsigned SIGN = 0x80000000u;
[[maybe_unused]] constexpr unsigned MAGNITUDE = 0x7fffffffu;
[[maybe_unused]] constexpr unsigned INFINITE = 0x7f800000u;

// Drops so many low bits, at least one, rounding to nearest with ties to even.
__device__ unsigned nearest_even(unsigned bits, unsigned dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

__device__ unsigned widen_f16(unsigned element) {
    const unsigned sign = (element & 0x8000u) << 16, size = element & 0x7fffu;
    if (size == 0) return sign;
    if (size >= 0x7c00u) return sign | INFINITE | (size << 13);
    // A subnormal's leading bit moves up to where a normal's hidden bit is.
    const unsigned lift = size < 0x400u ? __clz(size) - 21 : 0;
    return sign | ((size << (13 + lift)) + ((112 - lift) << 23));
}

__device__ unsigned narrow_f16(unsigned bits) {
    const unsigned sign = (bits & SIGN) >> 16, size = bits & MAGNITUDE;
    if (size > INFINITE) return sign | 0x7e00u | ((size >> 13) & 0x3ffu);
    if (size >= (113u << 23)) return sign | min(nearest_even(size - (112u << 23), 13), 0x7c00u);
    return sign | nearest_even((size & 0x7fffffu) | 0x800000u, min(126 - (size >> 23), 31u));
}

__device__ unsigned narrow_bf16(unsigned bits) {
    return (bits & MAGNITUDE) > INFINITE ? (bits >> 16) | 0x40u : nearest_even(bits, 16);
}

#if STORAGE == FLOAT32

using Element = float;

__device__ unsigned widen(Element element) { return __float_as_uint(element); }
__device__ Element narrow(unsigned bits) { return __uint_as_float(bits); }

#elif STORAGE == FLOAT16

using Element = unsigned short;

__device__ unsigned widen(Element element) { return widen_f16(element); }
__device__ Element narrow(unsigned bits) { return narrow_f16(bits); }

#elif STORAGE == BFLOAT16

using Element = unsigned short;

__device__ unsigned widen(Element element) { return static_cast<unsigned>(element) << 16; }
__device__ Element narrow(unsigned bits) { return narrow_bf16(bits); }

#endif

__device__ Real load(const Element* tensor, unsigned at) { return from_bits(widen(tensor[at])); }
__device__ void store(Element* tensor, unsigned at, Real x) { tensor[at] = narrow(to_bits(x)); }

// Division by a whole number that is not positive gives zero.
__device__ int quotient(int a, int b) { return b > 0 ? a / b : 0; }
__device__ int rest(int a, int b) { return b > 0 ? a % b : 0; }
