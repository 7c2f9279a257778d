/* Inverted dropout, or without an `x` uniform numbers, from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). */
#include "kernel.h"

typedef struct {
    const float *x;
    const int32_t *position;
    float *y;
    Index samples, sample_size, key_low, key_high, threshold;
    double scale;
} Dropout;

/* Counters are taken many at a time, so that the compiler can put them in vectors. */
enum { COUNTERS = 64, RUN = 4 * COUNTERS };

#ifdef USES_AVX2
/* Compilers widen every number to 64 bits and narrow it again, in each round. Here they stay wide, with any high half,
 * which the multiplication passes over. */
static void draw(const Dropout *dropout, uint32_t first_counter, uint32_t sample, uint32_t step, uint32_t *words) {
    const __m256i first_factor = _mm256_set1_epi64x(0xD2511F53u), second_factor = _mm256_set1_epi64x(0xCD9E8D57u);
    __m256i keys[10][2];
    for (uint32_t turn = 0; turn < 10; turn++) {
        keys[turn][0] = _mm256_set1_epi32((uint32_t)dropout->key_low + turn * 0x9E3779B9u);
        keys[turn][1] = _mm256_set1_epi32((uint32_t)dropout->key_high + turn * 0xBB67AE85u);
    }
    for (int at = 0; at < COUNTERS; at += 8) {
        __m256i a[2], b[2], c[2], d[2];
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            a[i] = _mm256_set1_epi64x(first_counter + at + 4 * i) + _mm256_setr_epi64x(0, 2, 1, 3);
            b[i] = _mm256_set1_epi32(sample), c[i] = _mm256_set1_epi32(step), d[i] = _mm256_setzero_si256();
        }
        UNROLLED_FOR (int turn = 0; turn < 10; turn++)
            UNROLLED_FOR (int i = 0; i < 2; i++) {
                __m256i first = _mm256_mul_epu32(a[i], first_factor), second = _mm256_mul_epu32(c[i], second_factor);
                a[i] = _mm256_srli_epi64(second, 32) ^ (b[i] ^ keys[turn][0]);
                c[i] = _mm256_srli_epi64(first, 32) ^ (d[i] ^ keys[turn][1]);
                b[i] = second, d[i] = first;
            }
        UNROLLED_FOR (int i = 0; i < 2; i++) {
            __m256i low = _mm256_blend_epi32(a[i], _mm256_slli_epi64(b[i], 32), 0xAA);
            __m256i high = _mm256_blend_epi32(c[i], _mm256_slli_epi64(d[i], 32), 0xAA);
            _mm256_storeu_si256((__m256i *)(words + 4 * at + 16 * i), _mm256_unpacklo_epi64(low, high));
            _mm256_storeu_si256((__m256i *)(words + 4 * at + 16 * i + 8), _mm256_unpackhi_epi64(low, high));
        }
    }
}
#else
static void draw(const Dropout *dropout, uint32_t first_counter, uint32_t sample, uint32_t step, uint32_t *words) {
    uint32_t key_low = (uint32_t)dropout->key_low, key_high = (uint32_t)dropout->key_high;
    for (int at = 0; at < COUNTERS; at++) {
        uint32_t a = first_counter + at, b = sample, c = step, d = 0;
        UNROLLED_FOR (uint32_t turn = 0; turn < 10; turn++) {
            uint64_t first = (uint64_t)a * 0xD2511F53u, second = (uint64_t)c * 0xCD9E8D57u;
            a = (uint32_t)(second >> 32) ^ b ^ (key_low + turn * 0x9E3779B9u);
            b = (uint32_t)second;
            c = (uint32_t)(first >> 32) ^ d ^ (key_high + turn * 0xBB67AE85u);
            d = (uint32_t)first;
        }
        words[4 * at] = a, words[4 * at + 1] = b, words[4 * at + 2] = c, words[4 * at + 3] = d;
    }
}
#endif

static void drop_runs(const void *arguments, Range runs, float *workspace) {
    typedef uint32_t Words __attribute__((vector_size(4 * LANES), aligned(4)));
    const Dropout dropout = *(const Dropout *)arguments;
    Index runs_a_sample = divide_up(dropout.sample_size, RUN);
    for (Index run = runs.start; run < runs.stop; run++) {
        Index sample = run / runs_a_sample, first = run % runs_a_sample * RUN;
        Index start = sample * dropout.sample_size + first, count = smaller(RUN, dropout.sample_size - first);
        uint32_t words[RUN];
        draw(&dropout, (uint32_t)(first / 4), (uint32_t)(dropout.position[1] + sample), (uint32_t)dropout.position[0],
             words);
        for (Index at = 0; at < count; at += LANES) {
            Words drawn = *(const Words *)(words + at);
            if (!dropout.x) {
                Vector uniform = __builtin_convertvector((Integers)(drawn >> 8), Vector) * 0x1p-24f;
                store_some(dropout.y + start + at, uniform, count - at);
                continue;
            }
            Integers kept = drawn >= (uint32_t)dropout.threshold;
            Vector scaled = load_some(dropout.x + start + at, count - at) * (float)dropout.scale;
            store_some(dropout.y + start + at, only(kept, scaled), count - at);
        }
    }
}

EXPORTED void singa_dropout(Context *context, const Dropout *dropout) {
    run_items(context, drop_runs, dropout, dropout->samples * divide_up(dropout->sample_size, RUN), 5 * RUN, 0);
}
