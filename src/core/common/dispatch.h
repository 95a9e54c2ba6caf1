// Run-time selection between the AVX2 and the portable build of a kernel (see compile_kernels.h).
#ifndef METATREES_COMMON_DISPATCH_H
#define METATREES_COMMON_DISPATCH_H
#include <atomic>
#include <cstring>

#include "common/numbers.h"

// GCC on Windows can misalign AVX spills on the stack, so Windows runs the portable kernels.
#if defined(__x86_64__) && !defined(_WIN32)
#define METATREES_AVX2
#define METATREES_KERNEL(name) (::metatrees::use_avx2() ? avx2::name : portable::name)
#else
#define METATREES_KERNEL(name) portable::name
#endif

namespace metatrees {

// Lets the tests run the portable kernels on a CPU that has AVX2.
inline std::atomic<bool> force_portable_kernels{false};

#ifdef METATREES_AVX2
inline bool use_avx2() {
  return !force_portable_kernels.load(std::memory_order_relaxed) &&
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

}  // namespace metatrees
#endif
