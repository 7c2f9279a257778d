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
