/* The transforms evaluate polynomials at 0, ±A, ±B and infinity. These points magnify rounding errors less than
 * the usual 1 and 2, for the same work. */
#include "winograd.h"

#define A 0.70710678f
#define B 1.41421356f

static const float POWERS_OF_A[] = {1, A, 0.5f, 0.5f * A, 0.25f}, POWERS_OF_B[] = {1, B, 2, 2 * B, 4};

/* The denominators of Lagrange's formula for the points, which go with the filter. */
static const float SCALES[SIDE] = {1, -2 / 3.f, -2 / 3.f, 1 / 6.f, 1 / 6.f, 1};

typedef struct {
    Vector at[SIDE];
} Line;

INLINE Line mix(Line line) {
    const Vector *d = line.at;
    Vector even_a = d[4] - 2 * d[2], odd_a = d[3] - 2 * d[1], even_b = d[4] - 0.5f * d[2], odd_b = d[3] - 0.5f * d[1];
    return (Line){{d[0] + d[4] - 2.5f * d[2], even_a + A * odd_a, even_a - A * odd_a, even_b + B * odd_b,
                   even_b - B * odd_b, d[1] + d[5] - 2.5f * d[3]}};
}

/* The values at the points of a polynomial with `count` coefficients. */
INLINE Line expand(Line line, const int count) {
    const Vector *c = line.at;
    Vector even_a = c[0], odd_a = c[1], even_b = c[0], odd_b = c[1];
    UNROLLED_FOR (int j = 2; j < count; j += 2) even_a += POWERS_OF_A[j] * c[j], even_b += POWERS_OF_B[j] * c[j];
    if (count > 3) odd_a += POWERS_OF_A[2] * c[3], odd_b += POWERS_OF_B[2] * c[3];
    return (Line){{c[0], even_a + A * odd_a, even_a - A * odd_a, even_b + B * odd_b, even_b - B * odd_b, c[count - 1]}};
}

/* The transpose of `expand`. */
INLINE Line contract(Line line, const int count) {
    const Vector *v = line.at;
    Vector of_a[] = {v[1] + v[2], v[1] - v[2]}, of_b[] = {v[3] + v[4], v[3] - v[4]};
    Line result = {{v[0] + of_a[0] + of_b[0]}};
    UNROLLED_FOR (int j = 1; j < count; j++) result.at[j] = POWERS_OF_A[j] * of_a[j % 2] + POWERS_OF_B[j] * of_b[j % 2];
    result.at[count - 1] += v[5];
    return result;
}

INLINE Line scaled(Line line) {
    UNROLLED_FOR (int j = 0; j < SIDE; j++) line.at[j] *= SCALES[j];
    return line;
}

/* Entry `j` of each of the first `count` lines. */
INLINE Line column_of(const Line *lines, int j, const int count) {
    Line line = {0};
    UNROLLED_FOR (int i = 0; i < count; i++) line.at[i] = lines[i].at[j];
    return line;
}

INLINE void store_column(float *to, Index position_step, int j, Line line) {
    UNROLLED_FOR (int i = 0; i < SIDE; i++) store(to + (i * SIDE + j) * position_step, line.at[i]);
}

INLINE Line load_row(const float *from, Index position_step, int i) {
    Line line;
    UNROLLED_FOR (int j = 0; j < SIDE; j++) line.at[j] = load(from + (i * SIDE + j) * position_step);
    return line;
}

/* Where each pixel of a square starts. Those outside the image are all `outside`. */
typedef struct {
    float *pixels[SIDE][SIDE];
} Square;

INLINE void find_square(Square *square, const Images *images, Index image, Index top, Index left, float *outside,
                        const int side) {
    UNROLLED_FOR (int i = 0; i < side; i++) {
        Index start = (image * images->height + top + i) * images->width + left;
        uint64_t width = top + i >= 0 && top + i < images->height ? images->width : 0;
        UNROLLED_FOR (int j = 0; j < side; j++)
            square->pixels[i][j] =
                (uint64_t)(left + j) < width ? images->data + (start + j) * images->channels : outside;
    }
}

/* A tile of the source when `side` is SIDE, else of x. */
INLINE void transform_vector(const Square *square, Index channel, Index count, float *to, Index position_step,
                             const int side) {
    Line rows[SIDE];
    UNROLLED_FOR (int i = 0; i < side; i++) {
        Line line = {0};
        UNROLLED_FOR (int j = 0; j < side; j++) line.at[j] = load_some(square->pixels[i][j] + channel, count);
        rows[i] = side == SIDE ? mix(line) : expand(line, side);
    }
    UNROLLED_FOR (int j = 0; j < SIDE; j++) {
        Line line = column_of(rows, j, side);
        store_column(to, position_step, j, side == SIDE ? mix(line) : expand(line, side));
    }
}

/* Processors do not follow 36 streams by themselves. */
INLINE void prefetch_positions(const float *at, Index channel, Index position_step) {
    if (channel % LINE_FLOATS) return;
    UNROLLED_FOR (int position = 0; position < POSITIONS; position++)
        __builtin_prefetch(at + position * position_step + 3 * LINE_FLOATS, 0, 2);
}

INLINE void transform_tiles(const Winograd *winograd, Images images, Index top, Index left, Range tiles, Transformed to,
                            const int side) {
    Index down = winograd->tiles_down, across = winograd->tiles_across, stride = winograd->stride;
    Pixel tile = pixel_at(tiles.start, down, across);
    for (Index row = 0; row < length(tiles); row++, tile = next_pixel(tile, down, across)) {
        Square square;
        find_square(&square, &images, tile.image, tile.y * stride - top, tile.x * stride - left, winograd->zeros, side);
        float *start = to.data + row * to.step;
        Index at = 0;
        for (; at + LANES <= images.channels; at += LANES) {
            prefetch_positions(start + at, at, to.position_step);
            transform_vector(&square, at, LANES, start + at, to.position_step, side);
        }
        if (at < images.channels)
            transform_vector(&square, at, images.channels - at, start + at, to.position_step, side);
    }
}

void transform_source(const Winograd *winograd, Range tiles, Transformed to) {
    transform_tiles(winograd, winograd->source, winograd->top, winograd->left, tiles, to, SIDE);
}

void transform_x(const Winograd *winograd, Range tiles, Transformed to) {
    if (winograd->stride == 4) transform_tiles(winograd, winograd->x, 0, 0, tiles, to, 4);
    else transform_tiles(winograd, winograd->x, 0, 0, tiles, to, 2);
}

INLINE void restore_vector(const Winograd *winograd, const Square *square, Index channel, Index count,
                           const float *products, Index position_step, const int side) {
    Vector bias = winograd->bias ? load_some(winograd->bias + channel, count) : splat(0);
    Vector floor = splat(winograd->relu ? 0 : -__builtin_inff());
    Line rows[SIDE];
    UNROLLED_FOR (int i = 0; i < SIDE; i++) rows[i] = contract(load_row(products, position_step, i), side);
    UNROLLED_FOR (int j = 0; j < side; j++) {
        Line line = contract(column_of(rows, j, SIDE), side);
        UNROLLED_FOR (int i = 0; i < side; i++)
            if (square->pixels[i][j])
                store_some(square->pixels[i][j] + channel, maximum(line.at[i] + bias, floor), count);
    }
}

INLINE void restore_tiles(const Winograd *winograd, Range tiles, Range channels, Transformed products, const int side) {
    Index down = winograd->tiles_down, across = winograd->tiles_across;
    Pixel tile = pixel_at(tiles.start, down, across);
    for (Index row = 0; row < length(tiles); row++, tile = next_pixel(tile, down, across)) {
        Square square;
        find_square(&square, &winograd->result, tile.image, tile.y * side, tile.x * side, NULL, side);
        const float *start = products.data + row * products.step;
        Index at = channels.start;
        for (; at + LANES <= channels.stop; at += LANES, start += LANES) {
            prefetch_positions(start, at, products.position_step);
            restore_vector(winograd, &square, at, LANES, start, products.position_step, side);
        }
        if (at < channels.stop)
            restore_vector(winograd, &square, at, channels.stop - at, start, products.position_step, side);
    }
}

void restore_result(const Winograd *winograd, Range tiles, Range channels, Transformed products) {
    if (winograd->stride == 4) restore_tiles(winograd, tiles, channels, products, 4);
    else restore_tiles(winograd, tiles, channels, products, 2);
}

/* `taps` is the first tap's panel, and the next taps' follow `tap_step` apart. */
INLINE void transform_taps(Panel taps, Index tap_step, Index rows, Index columns, Transformed to, const int kernel) {
    for (Index row = 0; row < rows; row++)
        for (Index at = 0; at < columns; at += LANES) {
            Line lines[SIDE];
            UNROLLED_FOR (int r = 0; r < kernel; r++) {
                Line line = {0};
                UNROLLED_FOR (int s = 0; s < kernel; s++)
                    line.at[s] = load(taps.data + (r * kernel + s) * tap_step + row * taps.step + at);
                lines[r] = scaled(expand(line, kernel));
            }
            UNROLLED_FOR (int j = 0; j < SIDE; j++)
                store_column(to.data + row * to.step + at, to.position_step, j,
                             scaled(expand(column_of(lines, j, kernel), kernel)));
        }
}

void transform_filter(const Winograd *winograd, Range channels, Index first_column, Transformed to, float *workspace) {
    const Layer *layer = winograd->layer;
    Matrix filter = group_filter(layer, winograd->filter, 0);
    Index taps = tap_count(&layer->window), columns = smaller(PANEL, winograd->result.channels - first_column);
    for (Index first = channels.start; first < channels.stop; first += PANEL, to = skip_rows(to, PANEL)) {
        Range rows = {first, smaller(first + PANEL, channels.stop)};
        Panel panel = {workspace, PANEL};
        Index tap_step = PANEL * PANEL;
        if (winograd->backward) {
            for (Index tap = 0; tap < taps; tap++)
                transpose_filter(layer, filter, (Range){first_column, first_column + columns},
                                 (Range){tap * columns, (tap + 1) * columns}, rows,
                                 workspace + (taps - 1 - tap) * tap_step);
        } else {
            Matrix lower = from(filter, first, 0);
            panel = panel_at(&lower, first_column);
            tap_step = layer->inputs * panel.step;
        }
        if (winograd->kernel == 3) transform_taps(panel, tap_step, length(rows), columns, to, 3);
        else transform_taps(panel, tap_step, length(rows), columns, to, 5);
    }
}

INLINE void restore_taps(const float *sums, Index position_step, Index copies, float *taps, Index tap_step, Index count,
                         bool accumulate, const int kernel) {
    Line rows[SIDE];
    UNROLLED_FOR (int i = 0; i < SIDE; i++) {
        Line line = load_row(sums, position_step, i);
        for (Index copy = 1; copy < copies; copy++) {
            Line more = load_row(sums + copy * POSITIONS * position_step, position_step, i);
            UNROLLED_FOR (int j = 0; j < SIDE; j++) line.at[j] += more.at[j];
        }
        rows[i] = contract(scaled(line), kernel);
    }
    UNROLLED_FOR (int s = 0; s < kernel; s++) {
        Line line = contract(scaled(column_of(rows, s, SIDE)), kernel);
        UNROLLED_FOR (int r = 0; r < kernel; r++) {
            float *flipped = taps + (kernel * kernel - 1 - (r * kernel + s)) * tap_step;
            store_some(flipped, accumulate ? line.at[r] + load_some(flipped, count) : line.at[r], count);
        }
    }
}

void restore_filter_gradient(const Winograd *winograd, Range inputs, Index first_output, Transformed sums, Index copies,
                             bool accumulate) {
    Matrix gradient = group_filter(winograd->layer, winograd->dfilter, 0);
    Panel panel = panel_at(&gradient, first_output);
    Index tap_step = winograd->layer->inputs * panel.step;
    for (Index input = inputs.start; input < inputs.stop; input++, sums = skip_rows(sums, 1))
        for (Index at = 0; at < panel.step; at += LANES) {
            float *taps = panel.data + input * panel.step + at;
            if (winograd->kernel == 3)
                restore_taps(sums.data + at, sums.position_step, copies, taps, tap_step, panel.step - at, accumulate,
                             3);
            else
                restore_taps(sums.data + at, sums.position_step, copies, taps, tap_step, panel.step - at, accumulate,
                             5);
        }
}
