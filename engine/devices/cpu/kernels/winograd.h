/* Winograd's minimal filtering (Lavin and Gray, 2015) on tiles of 6 x 6: F(4x4, 3x3) and F(2x2, 5x5).
 *
 * With the source's tiles and the filter transformed, a convolution is 36 matrix products, one for each position.
 * The backward pass is the same with dy as the source, dx as the result, and the filter flipped and transposed. The
 * filter's gradient is then the product of dy's transform with that of x, cut into the same tiles as dx. So dy is
 * transformed once for both gradients, and no two tiles write the same pixel.
 */
#pragma once

#include "convolution.h"

enum { SIDE = 6, POSITIONS = SIDE * SIDE };

typedef struct {
    float *data;
    Index height, width, channels;
} Images;

typedef struct {
    const Layer *layer;
    bool backward, relu;
    /* Backward, `result.data` is NULL if dx is not wanted, and `x.data` is NULL if the filter's gradient is not. */
    Images source, result, x;
    const float *filter, *bias;
    float *dfilter;
    /* Stands in for a pixel outside the images. */
    float *zeros;
    /* The source's padding. */
    Index top, left;
    /* The side of the filter, and of a tile of the result. */
    Index kernel, stride;
    Index tiles_down, tiles_across, tiles;
} Winograd;

/* A matrix for each position. */
typedef struct {
    float *data;
    Index step, position_step;
} Transformed;

INLINE Transformed transformed(float *data, Index rows, Index columns) {
    Index step = columns < 128 ? round_up(columns, LINE_FLOATS) : spread_step(columns);
    return (Transformed){data, step, spread_step(rows * step)};
}

INLINE Index position_floats(Index rows, Index columns) { return transformed(NULL, rows, columns).position_step; }
INLINE float *position_of(Transformed matrices, Index position) {
    return matrices.data + position * matrices.position_step;
}

INLINE Transformed skip_rows(Transformed matrices, Index rows) {
    matrices.data += rows * matrices.step;
    return matrices;
}

/* Roughly the pixels of the images that belong to those tiles, and to none before them. */
Upcoming pixels_of_tiles(const Winograd *winograd, const Images *images, Range tiles);

/* In these, a matrix has a row for each of the tiles, and a column for each channel. */
void transform_source(const Winograd *winograd, Range tiles, Transformed to);
void transform_x(const Winograd *winograd, Range tiles, Transformed to);
void restore_result(const Winograd *winograd, Range tiles, Range channels, Transformed products);

enum { FILTER_WORKSPACE_FLOATS = 25 * PANEL * PANEL };

/* One panel of the result's channels, with a row for each of the source's `channels`, which start at a panel. */
void transform_filter(const Winograd *winograd, Range channels, Index first_column, Transformed to, float *workspace);

/* One panel of the filter's outputs, with a row for each of the `inputs`. Adds up `copies` of the sums, which lie
 * POSITIONS matrices apart. */
void restore_filter_gradient(const Winograd *winograd, Range inputs, Index first_output, Transformed sums, Index copies,
                             bool accumulate);

/* Two ways to order the work: for a filter whose transform fits in the cache, and for one whose does not. */
void winograd_by_tiles(Context *context, const Winograd *winograd);
void winograd_by_channels(Context *context, const Winograd *winograd);
