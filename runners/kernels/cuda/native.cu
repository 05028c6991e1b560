// The native prelude: plain operators, the CUDA math library and the textbook formulas, as a plain
// port has them. The compiler is free to fuse a product with a sum.

using Real = float;

__device__ Real from_bits(unsigned bits) { return __uint_as_float(bits); }
__device__ unsigned to_bits(Real x) { return __float_as_uint(x); }
__device__ Real real(float x) { return x; }
__device__ Real from_whole(int whole) { return static_cast<float>(whole); }
__device__ Real with_bits(int bits) { return __uint_as_float(bits); }
__device__ int bits_of(Real x) { return __float_as_uint(x); }
__device__ bool is_nan(Real x) { return x != x; }

__device__ Real f_max(Real a, Real b) { return fmaxf(a, b); }
__device__ Real f_fractional_power(Real a, Real b) { return powf(a, b); }
__device__ Real f_neg(Real x) { return -x; }
__device__ Real f_abs(Real x) { return fabsf(x); }
__device__ Real f_sqrt(Real x) { return sqrtf(x); }
__device__ Real f_exp(Real x) { return expf(x); }
__device__ Real f_expm1(Real x) { return expm1f(x); }
__device__ Real f_log(Real x) { return logf(x); }
__device__ Real f_log1p(Real x) { return log1pf(x); }
__device__ Real f_tanh(Real x) { return tanhf(x); }
__device__ Real f_erf(Real x) { return erff(x); }
__device__ Real f_erfc(Real x) { return erfcf(x); }
__device__ Real f_sin(Real x) { return sinf(x); }
__device__ Real f_cos(Real x) { return cosf(x); }
__device__ Real f_atan(Real x) { return atanf(x); }
__device__ Real f_floor(Real x) { return floorf(x); }
__device__ Real f_round(Real x) { return rintf(x); }
__device__ Real f_power(Real a, Real b) { return powf(a, b); }
__device__ Real f_fmod(Real a, Real b) { return fmodf(a, b); }
