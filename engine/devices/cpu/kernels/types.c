#include "types.h"

#include <math.h>

typedef union {
    float number;
    uint32_t bits;
} Word;

static float from_float16(uint16_t half) {
    uint32_t magnitude = half & 0x7FFF;
    Word word = {.bits = (magnitude << 13) + ((magnitude >= 0x7C00 ? 224u : 112u) << 23)};
    if (magnitude < 0x400) word.number = magnitude * 0x1p-24f;
    return half & 0x8000 ? -word.number : word.number;
}

/* Drops the low bits, to nearest and ties to even. */
static uint32_t round_off(uint32_t bits, int dropped) {
    return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t to_float16(float number) {
    Word magnitude = {fabsf(number)};
    uint32_t sign = signbit(number) ? 0x8000 : 0;
    if (isnan(number)) return 0x7E00;
    if (magnitude.number >= 65520) return sign | 0x7C00;
    /* Adding a half leaves a tiny number's multiple of 2^-24 in the low bits. */
    if (magnitude.number < 0x1p-14f) return sign | ((Word){magnitude.number + 0.5f}.bits & 0x7FF);
    return sign | round_off(magnitude.bits - (112u << 23), 13);
}

static uint16_t to_bfloat16(float number) {
    uint32_t bits = (Word){number}.bits;
    return (bits & INT32_MAX) > 0x7F800000 ? 0x7FC0 : round_off(bits, 16);
}

static float item_at(const void *items, Index type, Index at) {
    switch (type) {
    case BFLOAT16: return (Word){.bits = (uint32_t)((const uint16_t *)items)[at] << 16}.number;
    case FLOAT16: return from_float16(((const uint16_t *)items)[at]);
    case INT32: return (float)((const int32_t *)items)[at];
    case UINT16: return ((const uint16_t *)items)[at];
    case UINT8: return ((const uint8_t *)items)[at];
    default: return ((const float *)items)[at];
    }
}

void widen(const void *items, Index type, Index start, Index count, float *to) {
    if (type == FLOAT32) copy_floats(to, (const float *)items + start, count);
    else if (type == BFLOAT16)
        for (Index at = 0; at < count; at++) to[at] = item_at(items, BFLOAT16, start + at);
    else
        for (Index at = 0; at < count; at++) to[at] = item_at(items, type, start + at);
}

void narrow(void *items, Index type, Index start, Index count, const float *from) {
    uint16_t *halves = (uint16_t *)items + start;
    if (type == FLOAT16)
        for (Index at = 0; at < count; at++) halves[at] = to_float16(from[at]);
    else
        for (Index at = 0; at < count; at++) halves[at] = to_bfloat16(from[at]);
}
