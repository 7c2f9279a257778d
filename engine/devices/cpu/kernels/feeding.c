/* The two ends of a step: rows from and to the tables, and a batch from the store. */
#include "window.h"

typedef struct {
    char *table, *row;
    Index rows, row_bytes;
} Table;

/* With a `next_cursor`, rows are stored in their tables. Without one, they are fetched. */
typedef struct {
    const int32_t *cursor;
    int32_t *next_cursor;
    const Table *tables;
    Index table_count;
} Rows;

EXPORTED void singa_move_rows(Context *context, const Rows *rows) {
    if (context->dry) return;
    int32_t cursor = *rows->cursor;
    for (const Table *table = rows->tables; table < rows->tables + rows->table_count; table++) {
        if (cursor < 0 || cursor >= table->rows) {
            context->failure = "a step's cursor points outside its table";
            return;
        }
        char *place = table->table + cursor * table->row_bytes;
        if (rows->next_cursor) memcpy(place, table->row, table->row_bytes);
        else memcpy(table->row, place, table->row_bytes);
    }
    if (rows->next_cursor) *rows->next_cursor = cursor + 1;
}

/* As Placement and Border in graph/ops/feeding.py. */
typedef struct {
    int32_t index, top, left, row_step, column_step, cut_top, cut_bottom, cut_left, cut_right;
} Placement;

enum { ZEROS, REFLECT, SYMMETRIC, EDGE };

typedef struct {
    const void *store;
    const Placement *placements;
    const float *scale, *shift;
    float *batch;
    Index holds_bytes, border, stored_samples, stored_height, stored_width, samples, height, width, channels;
} Gather;

/* The place that stands in for one outside the picture, or -1 for a raw 0. */
INLINE Index inside(Index place, Index size, Index border) {
    if (place >= 0 && place < size) return place;
    if (border == ZEROS) return -1;
    if (border == EDGE || size == 1) return place < 0 ? 0 : size - 1;
    Index period = border == REFLECT ? 2 * size - 2 : 2 * size, folded = (place % period + period) % period;
    return folded < size ? folded : period - folded - (border == SYMMETRIC);
}

INLINE void read_raw(const Gather *gather, Index start, Index count, float *restrict to) {
    if (!gather->holds_bytes) {
        copy_floats(to, (const float *)gather->store + start, count);
        return;
    }
    const uint8_t *restrict bytes = (const uint8_t *)gather->store + start;
    for (Index at = 0; at < count; at++) to[at] = bytes[at];
}

static void read_row(const Gather *gather, const Placement *placement, Index y, float *to) {
    Index channels = gather->channels;
    Index row = inside(placement->top + y * placement->row_step, gather->stored_height, gather->border);
    Index row_start = (placement->index * gather->stored_height + row) * gather->stored_width;
    for (Index x = 0, run; x < gather->width; x += run) {
        Index wanted = placement->left + x * placement->column_step;
        Index column = inside(wanted, gather->stored_width, gather->border);
        run = column == wanted && column >= 0 && placement->column_step == 1
                  ? smaller(gather->width - x, gather->stored_width - column)
                  : 1;
        if (row < 0 || column < 0) fill_floats(to + x * channels, 0, run * channels);
        else read_raw(gather, (row_start + column) * channels, run * channels, to + x * channels);
    }
}

static bool takes_whole_picture(const Gather *gather, const Placement *placement) {
    return !placement->top && !placement->left && placement->row_step == 1 && placement->column_step == 1 &&
           gather->height == gather->stored_height && gather->width == gather->stored_width;
}

/* The channels' scales repeat after this many floats, which is also a whole number of vectors. */
static Index pattern_floats(const Gather *gather) {
    Index size = gather->height * gather->width * gather->channels;
    return round_up(smaller(size, LANES * gather->channels), LANES);
}

static void gather_samples(const void *arguments, Range samples, float *workspace) {
    const Gather *gather = arguments;
    Index channels = gather->channels, row_floats = gather->width * channels, size = gather->height * row_floats;
    Index period = pattern_floats(gather);
    float *scales = workspace, *shifts = workspace + period;
    for (Index at = 0; at < period; at++)
        scales[at] = gather->scale[at % channels], shifts[at] = gather->shift[at % channels];
    for (Index sample = samples.start; sample < samples.stop; sample++) {
        const Placement *placement = &gather->placements[sample];
        float *picture = gather->batch + sample * size;
        if (takes_whole_picture(gather, placement)) read_raw(gather, placement->index * size, size, picture);
        else
            for (Index y = 0; y < gather->height; y++) read_row(gather, placement, y, picture + y * row_floats);
        for (Index at = 0, phase = 0; at < size; at += LANES, phase = phase + LANES < period ? phase + LANES : 0)
            store_some(picture + at, load_some(picture + at, size - at) * load(scales + phase) + load(shifts + phase),
                       size - at);
        Range cut = {larger(placement->cut_left, 0), smaller(placement->cut_right, gather->width)};
        for (Index y = larger(placement->cut_top, 0);
             length(cut) > 0 && y < smaller(placement->cut_bottom, gather->height); y++)
            fill_floats(picture + y * row_floats + cut.start * channels, 0, length(cut) * channels);
    }
}

EXPORTED void singa_gather(Context *context, const Gather *gather) {
    for (Index sample = 0; !context->dry && sample < gather->samples; sample++) {
        int32_t index = gather->placements[sample].index;
        if (index < 0 || index >= gather->stored_samples) {
            context->failure = "a batch names a sample outside its store";
            return;
        }
    }
    run_items(context, gather_samples, gather, gather->samples,
              200. + gather->height * gather->width * gather->channels, 2 * pattern_floats(gather));
}

/* As Mixture in graph/ops/feeding.py. */
typedef struct {
    float share, top, bottom, left, right;
} Mixture;

typedef struct {
    const float *batch, *partners;
    const Mixture *mixtures;
    float *result;
    Index samples, height, width, channels;
} Blend;

static void blend_pixels(const void *arguments, Range pixels, float *workspace) {
    const Blend blend = *(const Blend *)arguments;
    Pixel pixel = pixel_at(pixels.start, blend.height, blend.width);
    for (Index number = pixels.start; number < pixels.stop;
         number++, pixel = next_pixel(pixel, blend.height, blend.width)) {
        const Mixture *mixture = &blend.mixtures[pixel.image];
        bool in_box = mixture->top <= pixel.y && pixel.y < mixture->bottom && mixture->left <= pixel.x &&
                      pixel.x < mixture->right;
        float share = in_box ? mixture->share : 0;
        for (Index at = number * blend.channels; at < (number + 1) * blend.channels; at++)
            blend.result[at] = blend.batch[at] + share * (blend.partners[at] - blend.batch[at]);
    }
}

EXPORTED void singa_blend(Context *context, const Blend *blend) {
    run_items(context, blend_pixels, blend, blend->samples * blend->height * blend->width, 10 + blend->channels, 0);
}
