// As much of what NVRTC declares as the built-in kernels use. With contraction off, the host's
// operators round as the `_rn` intrinsics do. The math library is the host's, not NVIDIA's.
#pragma once
#include "harness.h"

#define __global__
#define __device__

static const harness::Triple &gridDim = harness::groups, &blockDim = harness::threads;
static const harness::Triple &blockIdx = harness::group, &threadIdx = harness::local;

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fsqrt_rn(float x) { return __builtin_sqrtf(x); }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }

inline int min(int a, int b) { return b < a ? b : a; }
inline int max(int a, int b) { return a < b ? b : a; }
inline unsigned min(unsigned a, unsigned b) { return b < a ? b : a; }
inline unsigned max(unsigned a, unsigned b) { return a < b ? b : a; }

extern "C" {
float erff(float), expf(float), fabsf(float), logf(float), log1pf(float), sqrtf(float), tanhf(float);
float cosf(float), erfcf(float), expm1f(float), sinf(float), fmaxf(float, float), powf(float, float);
float atanf(float), floorf(float), rintf(float), fmodf(float, float);
}
