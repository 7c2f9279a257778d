/* Elementary functions of vectors, good to a few units in the last place. NaN goes in and comes out. */
#pragma once

#include <math.h>

#include "vector.h"

/* ln 2 in two parts, the first so short that its multiples are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

/* Horner's rule, from the highest power down. */
INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
    Vector total = splat(coefficients[0]);
    UNROLLED_FOR (int term = 1; term < count; term++) total = total * x + coefficients[term];
    return total;
}

INLINE Vector clamp(Vector x, float low, float high) { return minimum(maximum(x, splat(low)), splat(high)); }

/* exp(x) = 2 * half_scale * (1 + excess). The scale is halved because 2^128 is not a float. */
typedef struct {
    Vector half_scale, excess;
} Exponential;

INLINE Exponential split_exponential(Vector x) {
    static const float taylor[] = {1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f};
    /* Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits, here with the exponent's bias. */
    const float rounder = 12582912.f + 126;
    x = clamp(x, -87.3f, 89.f);
    Vector shifted = x * 1.44269504f + rounder, power = shifted - rounder;
    Vector rest = x - power * LN2_HIGH - power * LN2_LOW;
    return (Exponential){(Vector)(((Integers)shifted & 255) << 23), rest + rest * rest * polynomial(rest, taylor, 6)};
}

INLINE Vector exponential(Vector x) {
    Exponential parts = split_exponential(x);
    return (parts.excess * 2 + 2) * parts.half_scale;
}

INLINE Vector exponential_minus_one(Vector x) {
    Exponential parts = split_exponential(x);
    return (parts.half_scale * parts.excess + (parts.half_scale - 0.5f)) * 2;
}

INLINE Vector logarithm(Vector x) {
    static const float inverse_tanh[] = {2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f, 2};
    const int32_t root_half = 0x3F3504F3;
    Integers above = (Integers)absolute(x) - root_half;
    Vector power = __builtin_convertvector(above >> 23, Vector);
    Vector fraction = (Vector)((above & 0x7FFFFF) + root_half);
    Vector ratio = (fraction - 1) / (fraction + 1);
    Vector result = ratio * polynomial(ratio * ratio, inverse_tanh, 5) + power * LN2_LOW + power * LN2_HIGH;
    result = choose(x < INFINITY, result, x);
    return choose(x > 0, result, choose(x == 0, splat(-INFINITY), splat(NAN)));
}

INLINE Vector logarithm_of_one_plus(Vector x) {
    Vector sum = x + 1;
    /* The quotient makes up for what the sum rounded away. */
    return choose((sum == 1) | (sum == INFINITY), x, logarithm(sum) * (x / (sum - 1)));
}

INLINE Vector hyperbolic_tangent(Vector x) {
    Vector grown = exponential_minus_one(2 * clamp(x, -10, 10));
    return grown / (grown + 2);
}

INLINE Vector sigmoid(Vector x) { return 1 / (1 + exponential(-x)); }

/* A rational function fitted on [0, 4], beyond which erf rounds to 1. */
INLINE Vector error_function(Vector x) {
    static const float above[] = {1.98679368e-06f, 2.84563466e-04f, 3.88325283e-03f,
                                  5.31014657e-02f, 1.93542988e-01f, 1.12837914e+00f};
    static const float below[] = {3.74201640e-05f, 1.18554826e-03f, 1.52070699e-02f,
                                  1.15349137e-01f, 5.04855564e-01f, 1};
    x = clamp(x, -4, 4);
    return clamp(x * polynomial(x * x, above, 6) / polynomial(x * x, below, 6), -1, 1);
}

INLINE Vector gelu(Vector x) {
    Vector half = 0.5f * x;
    return half + half * error_function(x * 0.707106781f);
}

/* The normal distribution's tail shares the exponential with its density: Abramowitz and Stegun, 7.1.26. */
INLINE Vector gelu_slope(Vector x) {
    static const float tail[] = {0.5307027145f, -0.7265760135f, 0.7107068705f, -0.142248368f, 0.127414796f};
    Vector size = absolute(x), ratio = 1 / (1 + 0.231641888f * size);
    Vector slope = exponential(-0.5f * x * x) * (ratio * polynomial(ratio, tail, 5) - 0.398942280f * size);
    return choose(x > 0, 1 - slope, slope);
}

INLINE Vector to_the_power(Vector base, Vector exponent) {
    for (int lane = 0; lane < LANES; lane++) base[lane] = powf(base[lane], exponent[lane]);
    return base;
}

/* Of x plus so many quarter turns. */
INLINE Vector sine(Vector x, const int quarters) {
    static const float odd[] = {1 / 362880.f, -1 / 5040.f, 1 / 120.f, -1 / 6.f};
    static const float even[] = {-1 / 3628800.f, 1 / 40320.f, -1 / 720.f, 1 / 24.f, -1 / 2.f, 1};
    /* Beyond this, multiples of the three parts of pi / 2 below are no longer exact. */
    if (bits_of(absolute(x) > 8192)) {
        for (int lane = 0; lane < LANES; lane++) x[lane] = quarters ? cosf(x[lane]) : sinf(x[lane]);
        return x;
    }
    const float rounder = 12582912.f;
    Vector shifted = x * 0.636619772f + rounder, turns = shifted - rounder;
    Vector rest = x - turns * 1.5703125f - turns * 4.83751297e-4f - turns * 7.54978995e-8f, square = rest * rest;
    Integers quadrant = ((Integers)shifted & 3) + quarters;
    Vector result =
        choose((quadrant & 1) != 0, polynomial(square, even, 6), rest + rest * square * polynomial(square, odd, 4));
    return choose((quadrant & 2) != 0, -result, result);
}

INLINE Vector arctangent(Vector x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = atanf(x[lane]);
    return x;
}

INLINE Vector rounded_down(Vector x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = floorf(x[lane]);
    return x;
}
