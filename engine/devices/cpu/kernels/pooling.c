/* Max and average pooling. A task takes whole rows of what it writes, so gradients gather instead of scattering. */
#include "pooling.h"

typedef uint16_t Places __attribute__((vector_size(2 * LANES)));

/* The input places under an output place. */
INLINE Range under(const Axis *axis, Index at) {
    Index start = input_place(axis, at, 0);
    return (Range){larger(start, 0), smaller(start + axis->kernel, axis->input)};
}

/* The output places whose windows cover an input place. */
static Range over(const Axis *axis, Index place) {
    Index padded = place + axis->before;
    return (Range){divide_up(larger(0, padded - axis->kernel + 1), axis->stride),
                   smaller(padded / axis->stride + 1, axis->output)};
}

INLINE int32_t place_in_window(const Window *window, Index y, Index x, Index row, Index column) {
    return (int32_t)((row - input_place(&window->y, y, 0)) * window->x.kernel + column - input_place(&window->x, x, 0));
}

INLINE Index counted(const Axis *axis, Index at, Index before, Index after) {
    Index start = input_place(axis, at, 0);
    return smaller(start + axis->kernel, axis->input + after) - larger(start, -before);
}

INLINE float share_of(const Pooling *pooling, Index y, Index x) {
    return 1.f / (counted(&pooling->window.y, y, pooling->counted_top, pooling->counted_bottom) *
                  counted(&pooling->window.x, x, pooling->counted_left, pooling->counted_right));
}

INLINE void store_places(uint16_t *to, Integers places, Index count) {
    Places narrow = __builtin_convertvector(places, Places);
    if (count >= LANES) memcpy(to, &narrow, sizeof narrow);
    else copy_few(to, &narrow, count, sizeof *to);
}

/* Reads a whole vector unless that would pass `end`. */
INLINE Integers load_places(const uint16_t *from, const uint16_t *end) {
    Places narrow = {0};
    if (__builtin_expect(end - from >= LANES, 1)) memcpy(&narrow, from, sizeof narrow);
    else copy_few(&narrow, from, end - from, sizeof *from);
    return __builtin_convertvector(narrow, Integers);
}

/* `rows` and `columns` are the source pixels that bear on pixel (y, x) of the result, which starts at `at`. */
typedef struct {
    Index image, y, x, at;
    Range rows, columns;
} Neighbourhood;

typedef void PoolPixel(const Pooling *pooling, const Neighbourhood *near);

INLINE void take_maximum(const Pooling *pooling, const Neighbourhood *near) {
    const Window *window = &pooling->window;
    Index channels = pooling->channels, row_floats = window->x.input * channels;
    const float *corner = pooling->source + (near->image * window->y.input + near->rows.start) * row_floats +
                          near->columns.start * channels;
    int32_t first = place_in_window(window, near->y, near->x, near->rows.start, near->columns.start);
    bool empty = length(near->rows) <= 0 || length(near->columns) <= 0;
    for (Index channel = 0; channel < channels; channel += LANES) {
        Index count = channels - channel;
        Vector best = empty ? splat(0) : load_some(corner + channel, count);
        Integers winner = (Integers){0} + first;
        for (Index r = 0; r < length(near->rows); r++)
            for (Index s = r == 0; s < length(near->columns); s++) {
                Vector candidate = load_some(corner + r * row_floats + s * channels + channel, count);
                Integers wins = candidate > best;
                winner = (wins & (int32_t)(first + r * window->x.kernel + s)) | (~wins & winner);
                best = maximum(best, candidate);
            }
        store_some(pooling->result + near->at + channel, best, count);
        if (pooling->winners) store_places(pooling->winners + near->at + channel, winner, count);
    }
}

INLINE void take_average(const Pooling *pooling, const Neighbourhood *near) {
    const Window *window = &pooling->window;
    Index channels = pooling->channels;
    float share = share_of(pooling, near->y, near->x);
    float *sums = pooling->result + near->at;
    fill_floats(sums, 0, channels);
    /* A row at a time, as a global window is far larger than the cache. */
    for (Index row = near->rows.start; row < near->rows.stop; row++) {
        const float *line = pooling->source + (near->image * window->y.input + row) * window->x.input * channels;
        for (Range some = first_block(near->columns, 8, 1); length(some) > 0; some = next_block(near->columns, some))
            for (Index channel = 0; channel < channels; channel += LANES) {
                Vector sum = splat(0);
                for (Index column = some.start; column < some.stop; column++)
                    sum += load_some(line + column * channels + channel, channels - channel);
                add_some(sums + channel, sum * share, channels - channel);
            }
    }
}

/* The first window's share is stored and the others' are added. With no winners, this is for an average. */
INLINE void pass_back(const Pooling *pooling, const Neighbourhood *near) {
    const Window *window = &pooling->window;
    Index channels = pooling->channels;
    float *dx = pooling->result + near->at;
    bool first = true;
    for (Index y = near->rows.start; y < near->rows.stop; y++)
        for (Index x = near->columns.start; x < near->columns.stop; x++, first = false) {
            Index at = ((near->image * window->y.output + y) * window->x.output + x) * channels;
            int32_t place = place_in_window(window, y, x, near->y, near->x);
            float share = pooling->winners ? 1 : share_of(pooling, y, x);
            for (Index channel = 0; channel < channels; channel += LANES) {
                Index count = channels - channel;
                Vector dy = load_some(pooling->source + at + channel, count) * share;
                if (pooling->winners) {
                    const uint16_t *end = pooling->winners + output_pixels(window) * channels;
                    dy = only(load_places(pooling->winners + at + channel, end) == place, dy);
                }
                store_some(dx + channel, first ? dy : dy + load_some(dx + channel, count), count);
            }
        }
    if (first) fill_floats(dx, 0, channels);
}

INLINE void pool_rows(const Pooling *arguments, Range lines, Range *columns, PoolPixel *pool_pixel,
                      const bool backward) {
    const Pooling pooling = *arguments;
    const Axis *down = &pooling.window.y, *across = &pooling.window.x;
    Index height = backward ? down->input : down->output, width = backward ? across->input : across->output;
    for (Index x = 0; x < width; x++) columns[x] = backward ? over(across, x) : under(across, x);
    for (Index line = lines.start; line < lines.stop; line++) {
        Index image = line / height, y = line % height;
        Range rows = backward ? over(down, y) : under(down, y);
        for (Index x = 0; x < width; x++)
            pool_pixel(&pooling,
                       &(Neighbourhood){image, y, x, (line * width + x) * pooling.channels, rows, columns[x]});
    }
}

static void maximum_rows(const void *pooling, Range lines, float *workspace) {
    pool_rows(pooling, lines, (Range *)workspace, take_maximum, false);
}

static void average_rows(const void *pooling, Range lines, float *workspace) {
    pool_rows(pooling, lines, (Range *)workspace, take_average, false);
}

static void gradient_rows(const void *pooling, Range lines, float *workspace) {
    pool_rows(pooling, lines, (Range *)workspace, pass_back, true);
}

void max_pool_pixels(const Pooling *arguments, Range pixels) {
    const Pooling pooling = *arguments;
    const Axis *down = &pooling.window.y, *across = &pooling.window.x;
    Pixel at = pixel_at(pixels.start, down->output, across->output);
    for (Index pixel = pixels.start; pixel < pixels.stop; pixel++, at = next_pixel(at, down->output, across->output))
        take_maximum(&pooling, &(Neighbourhood){at.image, at.y, at.x, pixel * pooling.channels, under(down, at.y),
                                                under(across, at.x)});
}

/* The last window also takes what is left over, which gets zeros. */
INLINE Range tile_of(const Axis *axis, Index at) {
    return (Range){at * axis->kernel, at + 1 < axis->output ? (at + 1) * axis->kernel : axis->input};
}

void unpool_pixels(const Pooling *arguments, Range pixels, const float *dy) {
    const Pooling pooling = *arguments;
    const Axis *down = &pooling.window.y, *across = &pooling.window.x;
    Index channels = pooling.channels;
    const uint16_t *end = pooling.winners + output_pixels(&pooling.window) * channels;
    Pixel at = pixel_at(pixels.start, down->output, across->output);
    for (Index pixel = pixels.start; pixel < pixels.stop; pixel++, at = next_pixel(at, down->output, across->output)) {
        Range rows = tile_of(down, at.y), columns = tile_of(across, at.x);
        const uint16_t *winners = pooling.winners + pixel * channels;
        const float *gradients = dy + (pixel - pixels.start) * channels;
        for (Index r = 0; r < length(rows); r++)
            for (Index s = 0; s < length(columns); s++) {
                int32_t place = r < down->kernel && s < across->kernel ? (int32_t)(r * across->kernel + s) : -1;
                float *dx = pooling.result +
                            ((at.image * down->input + rows.start + r) * across->input + columns.start + s) * channels;
                for (Index channel = 0; channel < channels; channel += LANES) {
                    Vector gradient = load_some(gradients + channel, channels - channel);
                    Integers won = load_places(winners + channel, end) == place;
                    store_some(dx + channel, only(won, gradient), channels - channel);
                }
            }
    }
}

static void run_rows(Context *context, const Pooling *pooling, Items *rows, Index height, Index width) {
    const Window *window = &pooling->window;
    double cycles = (double)output_pixels(window) * tap_count(window) * (4 + pooling->channels / 2);
    run_items(context, rows, pooling, window->batch * height, cycles / (window->batch * height),
              width * sizeof(Range) / sizeof(float));
}

EXPORTED void singa_max_pool(Context *context, const Pooling *pooling) {
    run_rows(context, pooling, maximum_rows, pooling->window.y.output, pooling->window.x.output);
}

EXPORTED void singa_average_pool(Context *context, const Pooling *pooling) {
    run_rows(context, pooling, average_rows, pooling->window.y.output, pooling->window.x.output);
}

EXPORTED void singa_pool_gradient(Context *context, const Pooling *pooling) {
    run_rows(context, pooling, gradient_rows, pooling->window.y.input, pooling->window.x.input);
}
