/* The geometry that convolution and pooling share. */
#pragma once

#include "kernel.h"

/* Output place `at` covers the input places at * stride - before + tap * dilation, for each tap of the kernel. */
typedef struct {
    Index input, output, kernel, stride, before, dilation;
} Axis;

typedef struct {
    Index batch;
    Axis y, x;
} Window;

INLINE Index input_place(const Axis *axis, Index at, Index tap) {
    return at * axis->stride - axis->before + tap * axis->dilation;
}

INLINE bool is_inside(const Axis *axis, Index place) { return place >= 0 && place < axis->input; }
INLINE Index tap_count(const Window *window) { return window->y.kernel * window->x.kernel; }
INLINE Index input_pixels(const Window *window) { return window->batch * window->y.input * window->x.input; }
INLINE Index output_pixels(const Window *window) { return window->batch * window->y.output * window->x.output; }

/* A place among images of some height and width. */
typedef struct {
    Index image, y, x;
} Pixel;

INLINE Pixel pixel_at(Index number, Index height, Index width) {
    return (Pixel){number / width / height, number / width % height, number % width};
}

INLINE Pixel next_pixel(Pixel pixel, Index height, Index width) {
    if (++pixel.x < width) return pixel;
    return ++pixel.y < height ? (Pixel){pixel.image, pixel.y, 0} : (Pixel){pixel.image + 1, 0, 0};
}
