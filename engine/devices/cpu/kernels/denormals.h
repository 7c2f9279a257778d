/* Numbers below 1e-38 count as 0 in kernels. Momentum decays into them, and they can cost 100 cycles each. */
#pragma once

#include <stdint.h>

#if defined(__SSE2__)
#include <xmmintrin.h>
#define FLUSH_DENORMALS 0x8040
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
#define FLUSH_DENORMALS (1 << 24)
static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define FLUSH_DENORMALS 0
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
#endif
