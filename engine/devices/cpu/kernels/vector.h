/* One vector type, as wide as the variant's registers, and the few operations that C has no sign for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if LANES == 16 && defined(__AVX512F__)
#define USES_AVX512
#include <immintrin.h>
#elif LANES == 8 && defined(__AVX2__)
#define USES_AVX2
#include <immintrin.h>
#elif LANES == 4 && defined(__SSE2__)
#define USES_SSE2
#include <emmintrin.h>
#elif LANES == 4 && defined(__aarch64__)
#define USES_NEON
#include <arm_neon.h>
#endif

/* With a check on every access, inlined and unrolled kernels take minutes to compile. */
#ifdef SANITIZED
#define INLINE static inline
#define UNROLLED_FOR for
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 36") for
#endif

typedef int64_t Index;
typedef float Vector __attribute__((vector_size(4 * LANES)));
/* Also the result of a comparison: all ones in the lanes where it holds. */
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
typedef float LooseVector __attribute__((vector_size(4 * LANES), aligned(4)));

INLINE Vector splat(float number) { return number - (Vector){0}; }
INLINE Vector load(const float *from) { return *(const LooseVector *)from; }
INLINE void store(float *to, Vector vector) { *(LooseVector *)to = vector; }

INLINE Integers lane_numbers(void) {
    Integers numbers = {0};
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* Copies fewer than LANES items, in pieces of fixed sizes, which is quicker than a call or a masked store. */
INLINE void copy_few(void *to, const void *from, Index count, size_t item_bytes) {
    size_t done = 0;
    UNROLLED_FOR (int piece = LANES / 2; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy((char *)to + done, (const char *)from + done, piece * item_bytes);
            done += piece * item_bytes;
        }
    }
}

/* Touches only the first `count` floats. Any further lanes are 0. */
INLINE Vector load_some(const float *from, Index count) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
#if defined(USES_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
#elif defined(USES_AVX2)
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
#else
    Vector vector = {0};
    UNROLLED_FOR (int lane = 0; lane < LANES - 1; lane++) vector[lane] = lane < count ? from[lane] : 0;
    return vector;
#endif
}

INLINE void store_some(float *to, Vector vector, Index count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, vector);
        return;
    }
#if defined(USES_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), vector);
#else
    float lanes[LANES];
    store(lanes, vector);
    copy_few(to, lanes, count, sizeof(float));
#endif
}

INLINE void add_some(float *to, Vector vector, Index count) { store_some(to, load_some(to, count) + vector, count); }

/* The vector where the condition holds, and 0 elsewhere. */
INLINE Vector only(Integers condition, Vector vector) { return (Vector)(condition & (Integers)vector); }

INLINE Vector choose(Integers condition, Vector chosen, Vector otherwise) {
    return (Vector)((condition & (Integers)chosen) | (~condition & (Integers)otherwise));
}

/* Both pass on a NaN in `first`. */
INLINE Vector maximum(Vector first, Vector second) {
#if defined(USES_AVX2)
    return _mm256_max_ps(second, first);
#else
    return choose(second > first, second, first);
#endif
}

INLINE Vector minimum(Vector first, Vector second) {
#if defined(USES_AVX2)
    return _mm256_min_ps(second, first);
#else
    return choose(second < first, second, first);
#endif
}

/* With only 16 registers, compilers left to themselves move the sums about, or keep some of them in memory. */
INLINE Vector multiply_add(Vector first, Vector second, Vector sum) {
#if defined(USES_AVX2)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(first), "x"(second));
#else
    sum += first * second;
#endif
#if defined(USES_SSE2)
    __asm__("" : "+x"(sum));
#endif
    return sum;
}

INLINE Vector rectify(Vector vector) { return maximum(vector, splat(0)); }
INLINE Vector absolute(Vector vector) { return (Vector)((Integers)vector & INT32_MAX); }

INLINE Vector square_root(Vector vector) {
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) vector[lane] = __builtin_sqrtf(vector[lane]);
    return vector;
}

INLINE float sum_of_lanes(Vector vector) {
    float total = 0;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) total += vector[lane];
    return total;
}

/* Bit i is set where the condition holds in lane i. */
INLINE unsigned bits_of(Integers condition) {
#if defined(USES_AVX512)
    return _mm512_test_epi32_mask((__m512i)condition, (__m512i)condition);
#elif defined(USES_AVX2)
    return (unsigned)_mm256_movemask_ps((__m256)condition);
#elif defined(USES_SSE2)
    return (unsigned)_mm_movemask_ps((__m128)condition);
#elif defined(USES_NEON)
    return (unsigned)vaddvq_s32((int32x4_t)(condition & (1 << lane_numbers())));
#else
    unsigned bits = 0;
    for (int lane = 0; lane < LANES; lane++) bits |= (unsigned)(condition[lane] & 1) << lane;
    return bits;
#endif
}

INLINE Integers condition_of(unsigned bits) {
    Integers own_bit = 1 << lane_numbers();
    return (own_bit & (int32_t)bits) == own_bit;
}

INLINE void copy_floats(float *to, const float *from, Index count) {
    Index at = 0;
    for (; at + LANES <= count; at += LANES) store(to + at, load(from + at));
    if (at < count) copy_few(to + at, from + at, count - at, sizeof(float));
}

INLINE void add_floats(float *to, const float *from, Index count) {
    Index at = 0;
    for (; at + LANES <= count; at += LANES) store(to + at, load(to + at) + load(from + at));
    if (at < count) add_some(to + at, load_some(from + at, count - at), count - at);
}

INLINE void fill_floats(float *to, float number, Index count) {
    for (Index at = 0; at < count; at += LANES) store_some(to + at, splat(number), count - at);
}
