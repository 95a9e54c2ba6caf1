// Compiles the header named by METATREES_KERNELS once per instruction set, so that the AVX2 and the
// portable version of a kernel have one source. Call a kernel as METATREES_KERNEL(name)(arguments).
#include "common/dispatch.h"

#ifdef METATREES_AVX2
#include <immintrin.h>
#endif

namespace metatrees {
namespace {
namespace portable {
#ifndef METATREES_SIMD_DEFINED
constexpr Index kVectorBytes = 16;
#include "common/simd.h"
#endif
#include METATREES_KERNELS
}  // namespace portable

#ifdef METATREES_AVX2
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
namespace avx2 {
#ifndef METATREES_SIMD_DEFINED
constexpr Index kVectorBytes = 32;
#include "common/simd.h"
#endif
#include METATREES_KERNELS
}  // namespace avx2
#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
}  // namespace
}  // namespace metatrees

// Several sources of one translation unit may include this file; simd.h is compiled for the first.
#define METATREES_SIMD_DEFINED
#undef METATREES_KERNELS
