/* States each pass as the one problem that winograd.h describes. */
#include "winograd.h"

enum { SMALL_FILTER = 128 * 128, MIDDLING_FILTER = 256 * 256, MANY_TILES_A_THREAD = 96 };

static Images inputs_of(const Layer *layer, const float *data) {
    return (Images){(float *)data, layer->window.y.input, layer->window.x.input, layer->inputs};
}

static Images outputs_of(const Layer *layer, const float *data) {
    return (Images){(float *)data, layer->window.y.output, layer->window.x.output, layer->outputs};
}

Upcoming pixels_of_tiles(const Winograd *winograd, const Images *images, Range tiles) {
    Index rows[] = {tiles.start, tiles.stop};
    for (int end = 0; end < 2; end++) {
        Index tile_row = divide_up(rows[end], winograd->tiles_across),
              y = tile_row % winograd->tiles_down * winograd->stride;
        rows[end] = tile_row / winograd->tiles_down * images->height + smaller(y, images->height);
    }
    Index row_floats = images->width * images->channels;
    if (!images->data || rows[0] == rows[1]) return (Upcoming){0};
    return (Upcoming){images->data + rows[0] * row_floats, 1, (rows[1] - rows[0]) * row_floats, 0};
}

static void solve(Context *context, Winograd winograd) {
    const Layer *layer = winograd.layer;
    winograd.kernel = layer->window.y.kernel;
    winograd.stride = SIDE + 1 - winograd.kernel;
    winograd.tiles_down = divide_up(winograd.result.height, winograd.stride);
    winograd.tiles_across = divide_up(winograd.result.width, winograd.stride);
    winograd.tiles = layer->window.batch * winograd.tiles_down * winograd.tiles_across;
    Index channels = larger(layer->inputs, layer->outputs);
    winograd.zeros = take_floats(context, channels);
    if (!context->dry) fill_floats(winograd.zeros, 0, channels);
    bool has_many_tiles = winograd.tiles >= MANY_TILES_A_THREAD * context->threads;
    if (layer->inputs * layer->outputs <= (has_many_tiles ? MIDDLING_FILTER : SMALL_FILTER))
        winograd_by_tiles(context, &winograd);
    else winograd_by_channels(context, &winograd);
}

EXPORTED void singa_winograd(Context *context, const Convolution *convolution) {
    const Layer *layer = &convolution->layer;
    solve(context, (Winograd){
                       .layer = layer,
                       .relu = convolution->relu,
                       .filter = convolution->filter,
                       .bias = convolution->bias,
                       .source = inputs_of(layer, convolution->x),
                       .result = outputs_of(layer, convolution->y),
                       .top = layer->window.y.before,
                       .left = layer->window.x.before,
                   });
}

EXPORTED void singa_winograd_gradient(Context *context, const ConvolutionGradient *gradient) {
    const Layer *layer = &gradient->layer;
    const Axis *y = &layer->window.y, *x = &layer->window.x;
    solve(context, (Winograd){
                       .layer = layer,
                       .backward = true,
                       .filter = gradient->filter,
                       .dfilter = gradient->dfilter,
                       .source = outputs_of(layer, gradient->dy),
                       .result = inputs_of(layer, gradient->dx),
                       .x = inputs_of(layer, gradient->dfilter ? gradient->x : NULL),
                       .top = y->kernel - 1 - y->before,
                       .left = x->kernel - 1 - x->before,
                   });
}
