// The strict prelude: IEEE 754 binary32, rounding each operation to nearest with ties to even.
//
// The compiler never fuses the `_rn` intrinsics, and a Real does not convert back to a float, so a
// body cannot reach a plain operator or the math library by accident.

struct Real {
    float value;

    Real() = default;
    __device__ Real(float value) : value(value) {}
    // A literal without its `f` would be rounded twice.
    Real(double) = delete;
};

__device__ bool is_nan(Real x) { return (__float_as_uint(x.value) & 0x7fffffffu) > 0x7f800000u; }

__device__ Real from_bits(unsigned bits) { return __uint_as_float(bits); }
// Devices make different NaNs, so all are stored as one.
__device__ unsigned to_bits(Real x) { return is_nan(x) ? 0x7fc00000u : __float_as_uint(x.value); }
__device__ Real real(float x) { return x; }
__device__ Real from_whole(int whole) { return static_cast<float>(whole); }
__device__ Real with_bits(int bits) { return __uint_as_float(bits); }
__device__ int bits_of(Real x) { return __float_as_uint(x.value); }

__device__ Real operator+(Real a, Real b) { return __fadd_rn(a.value, b.value); }
__device__ Real operator-(Real a, Real b) { return __fsub_rn(a.value, b.value); }
__device__ Real operator*(Real a, Real b) { return __fmul_rn(a.value, b.value); }
__device__ Real operator/(Real a, Real b) { return __fdiv_rn(a.value, b.value); }
__device__ Real f_neg(Real x) { return from_bits(__float_as_uint(x.value) ^ 0x80000000u); }

__device__ bool operator<(Real a, Real b) { return a.value < b.value; }
__device__ bool operator<=(Real a, Real b) { return a.value <= b.value; }
__device__ bool operator==(Real a, Real b) { return a.value == b.value; }

__device__ Real f_abs(Real x) { return from_bits(__float_as_uint(x.value) & 0x7fffffffu); }
__device__ Real f_sqrt(Real x) { return __fsqrt_rn(x.value); }

// A NaN wins, and of equal values the earlier does.
__device__ Real f_max(Real earlier, Real later) {
    return earlier < later || is_nan(later) ? later : earlier;
}
