// A thread for each vector of the result. x is (height, width) and y is (out_height, out_width).

#define PLACE(rows, across) \
  int i = ITEM; \
  if (i >= vectors) return; \
  int column = i % columns, pixel = i / columns, line = pixel / (across); \
  int px = pixel % (across), py = line % (rows), sample = line / (rows);
#define IN_X(row, at) (((sample * height + (row)) * width + (at)) * columns + column)
#define IN_Y(row, at) (((sample * out_height + (row)) * out_width + (at)) * columns + column)
#define WITHIN(a, end) max(0, min(a, (end) - 1))

// The outputs whose windows may cover input pixel (py, px), with the pixel's place (r, s) in each.
#define EACH_COVER \
  for (int down = 0; down < (kernel_y + stride_y - 1) / stride_y; down++) \
    for (int right = 0; right < (kernel_x + stride_x - 1) / stride_x; right++)
#define COVER \
  int oy = (py + before_y) / stride_y - down, r = py + before_y - oy * stride_y; \
  int ox = (px + before_x) / stride_x - right, s = px + before_x - ox * stride_x; \
  int covers = oy >= 0 && oy < out_height && r < kernel_y && ox >= 0 && ox < out_width && s < kernel_x; \
  int o = IN_Y(WITHIN(oy, out_height), WITHIN(ox, out_width));

// How many places of a window count in its average, along one axis.
FUNCTION int counted(int start, int size, int low, int high) { return min(start + size, high) - max(start, low); }
#define DIVISOR(oy, ox) (float)(counted((oy) * stride_y - before_y, kernel_y, low_y, high_y) * \
                                counted((ox) * stride_x - before_x, kernel_x, low_x, high_x))

// A place in the padding stands for the nearest pixel. That keeps the order of first appearance, so the first
// maximum still wins, and no load waits on a branch. FINISH turns the maximum `z` into the result.
KERNEL max_pool(IN(x), OUT(y), OUT(winners), int vectors, int columns, int channels, int height, int width,
                int out_height, int out_width, int before_y, int before_x,
                FIXED(kernel_y), FIXED(kernel_x), FIXED(stride_y), FIXED(stride_x)) {
  PLACE(out_height, out_width)
  int top = py * stride_y - before_y, left = px * stride_x - before_x;
  Vector z = splat(0), winner = splat(0);
  for (int r = 0; r < kernel_y; r++) for (int s = 0; s < kernel_x; s++) {
    int iy = WITHIN(top + r, height), ix = WITHIN(left + s, width);
    Vector rival = LOAD(x, IN_X(iy, ix)), place = splat((float)((iy - top) * kernel_x + ix - left));
    winner = r || s ? if_greater(rival, z, place, winner) : place;
    z = r || s ? maximum(z, rival) : rival;
  }
  FINISH
  STORE(y, i, masked(z, first_lanes(channels - 8 * column)));
  STORE(winners, i, winner);
}

// INCOMING sets `z` to vector `o` of the output's gradient, which is a formula of the operands.
KERNEL max_pool_gradient(OPERANDS, IN(winners), OUT(dx), int vectors, int columns, int channels, int height, int width,
                         int out_height, int out_width, int before_y, int before_x,
                         FIXED(kernel_y), FIXED(kernel_x), FIXED(stride_y), FIXED(stride_x)) {
  PLACE(height, width)
  Vector sum = splat(0), z;
  EACH_COVER {
    COVER
    INCOMING
    sum += if_equal(LOAD(winners, o), splat(covers ? (float)(r * kernel_x + s) : -1.0f), z, splat(0));
  }
  STORE(dx, i, masked(sum, first_lanes(channels - 8 * column)));
}

KERNEL average_pool(IN(x), OUT(y), int vectors, int columns, int height, int width, int out_height, int out_width,
                    int before_y, int before_x, int low_y, int low_x, int high_y, int high_x,
                    FIXED(kernel_y), FIXED(kernel_x), FIXED(stride_y), FIXED(stride_x)) {
  PLACE(out_height, out_width)
  Vector sum = splat(0);
  for (int r = 0; r < kernel_y; r++) for (int s = 0; s < kernel_x; s++) {
    int iy = py * stride_y - before_y + r, ix = px * stride_x - before_x + s;
    int is_inside = iy >= 0 && iy < height && ix >= 0 && ix < width;
    sum += masked(LOAD(x, IN_X(WITHIN(iy, height), WITHIN(ix, width))), is_inside ? 255 : 0);
  }
  STORE(y, i, sum * (1.0f / DIVISOR(py, px)));
}

KERNEL average_pool_gradient(IN(dy), OUT(dx), int vectors, int columns, int height, int width, int out_height,
                             int out_width, int before_y, int before_x, int low_y, int low_x, int high_y, int high_x,
                             FIXED(kernel_y), FIXED(kernel_x), FIXED(stride_y), FIXED(stride_x)) {
  PLACE(height, width)
  Vector sum = splat(0);
  EACH_COVER {
    COVER
    sum += masked(LOAD(dy, o) * (1.0f / DIVISOR(oy, ox)), covers ? 255 : 0);
  }
  STORE(dx, i, sum);
}
