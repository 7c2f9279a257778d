/* Transposing in registers. */
#pragma once

#include "vector.h"

typedef float Quad __attribute__((vector_size(16), aligned(4)));

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
typedef int32_t QuadOrder __attribute__((vector_size(16)));
#define SHUFFLE(first, second, ...) __builtin_shuffle(first, second, (QuadOrder){__VA_ARGS__})
#endif

/* Writes column j of four rows, from `column` on, to to[j * step], for j up to 4. */
INLINE void transpose_quads(const float *const rows[4], Index column, float *to, Index step) {
    Quad a = *(const Quad *)(rows[0] + column), b = *(const Quad *)(rows[1] + column);
    Quad c = *(const Quad *)(rows[2] + column), d = *(const Quad *)(rows[3] + column);
    Quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    Quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    *(Quad *)to = SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    *(Quad *)(to + step) = SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    *(Quad *)(to + 2 * step) = SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    *(Quad *)(to + 3 * step) = SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

/* The same for `columns` columns. */
INLINE void transpose_four_rows(const float *const rows[4], Index columns, float *to, Index step) {
    Index column = 0;
    for (; column + 4 <= columns; column += 4) transpose_quads(rows, column, to + column * step, step);
    for (; column < columns; column++)
        *(Quad *)(to + column * step) = (Quad){rows[0][column], rows[1][column], rows[2][column], rows[3][column]};
}
