/* Presents a convolution's input as a matrix with a row for each patch. */
#pragma once

#include "convolution.h"

typedef struct {
    Layer layer;
    const float *x;
    enum {
        IN_PLACE, /* The input is that matrix already. */
        DIRECT,   /* With few channels, tables point into the input, since copying short runs is slow. */
        GATHERED, /* A block at a time is copied together. */
    } way;
} Patches;

/* May make a padded copy of the input. `by_columns` says that the matrix will be read down its columns. */
Patches prepare_patches(Context *context, const Layer *layer, const float *x, bool by_columns);

INLINE Index patch_block_floats(Index pixels, Index columns) {
    return round_up(pixels * spread_step(columns) + 2 * (pixels + columns), LINE_FLOATS);
}

/* The `columns` of the patches of some output `pixels`. */
Left patch_block(const Patches *patches, Index group, Range pixels, Range columns, float *workspace);

/* The input that such a block is the first to touch, as far as that is simple to say. */
Upcoming patch_block_source(const Patches *patches, Index group, Range pixels, Range columns);

/* The reverse of gathering: adds each number of a block to the place in `dx` that it stands for. Here a patch has
 * only the input channels `channels`, counted over all groups. */
void scatter_patches(const Layer *layer, float *dx, Range channels, Range pixels, Range columns, Matrix block);
