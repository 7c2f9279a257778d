// Kernels that walk down a tensor's columns: sums over rows, and batch norm.
//
// A group is `lanes` columns wide, so a thread keeps one column, and its channels' numbers stay in registers.
// The rows are dealt out to `bands` of groups. Each band leaves partial sums, which a second launch adds up in a
// fixed order, unless there is only one band. A thread has DEPTH rows in flight at once.

#define WALK \
  int tiles = (columns + lanes - 1) / lanes, height = THREADS / lanes, level = THREAD / lanes; \
  int band = GROUP / tiles, bands = GROUPS / tiles, first_column = GROUP % tiles * lanes; \
  int column = min(first_column + THREAD % lanes, columns - 1); \
  int end = level < height && first_column + THREAD % lanes < columns ? rows : 0;
#define EACH_STRETCH for (int top = band * DEPTH * height + level; top < end; top += bands * DEPTH * height)
#define IS_ROW(d) (top + d * height < rows)
// Past the last row these repeat it, which spares the loads a branch.
#define DOWNWARD(d) (min(top + d * height, rows - 1) * columns + column)
// A second pass starts where the first one ended, while those rows are still in the L2 cache.
#define UPWARD(d) (max(rows - 1 - top - d * height, 0) * columns + column)

#define MASK_AT(i) (HAS(mask) ? AS(const uchar, mask)[i] : 255)

// Adds up the threads' vectors, runs `finish` on each channel's sums `a` and `b`, and stores them for the band.
// The odd stride keeps threads in different banks.
#define STORE_BAND_SUMS(first_vector, second_vector, finish) \
  SHARED float shared[THREADS * 17]; \
  EACH(k, 8) { \
    shared[THREAD * 17 + k] = LANE(first_vector, k); \
    if (HAS(second)) shared[THREAD * 17 + 8 + k] = LANE(second_vector, k); \
  } \
  BARRIER; \
  if (THREAD < min(lanes, columns - first_column) * 8) { \
    int channel = first_column * 8 + THREAD; \
    float a = 0, b = 0; \
    for (int y = 0; y < height; y++) { \
      int at = (y * lanes + THREAD / 8) * 17 + THREAD % 8; \
      a += shared[at]; \
      if (HAS(second)) b += shared[at + 8]; \
    } \
    finish \
    AS(float, first)[band * columns * 8 + channel] = a; \
    if (HAS(second)) AS(float, second)[band * columns * 8 + channel] = b; \
  }

// Sums are about a centre, so that a large mean cannot cancel the variance. The centre is the median of three rows,
// which one outlier cannot move.
#define START_MOMENTS \
  Vector p = LOAD(x, column), q = LOAD(x, rows / 3 * columns + column), r = LOAD(x, rows / 3 * 2 * columns + column); \
  Vector centre = maximum(minimum(p, q), minimum(maximum(p, q), r)), sum = splat(0), squares = splat(0); \
  if (band == 0 && level == 0 && end) STORE(centres, column, centre);

// Turns the sums about a centre, `a` and `b`, into the mean and the variance.
#define TO_MOMENTS { \
    float offset = a / rows, variance = b / rows - offset * offset; \
    a = AS(const float, centres)[channel] + offset; \
    b = variance < 0 ? 0 : variance; \
  }

KERNEL column_sums(IN(x), OUT(first), OUT(second), int rows, int columns, int lanes) {
  WALK
  Vector sum = splat(0);
  EACH_STRETCH EACH(d, DEPTH) sum += masked(LOAD(x, DOWNWARD(d)), IS_ROW(d) ? 255 : 0);
  STORE_BAND_SUMS(sum, sum, ;)
}

KERNEL moment_sums(IN(x), OUT(first), OUT(second), OUT(centres), int rows, int columns, int lanes) {
  WALK
  START_MOMENTS
  EACH_STRETCH EACH(d, DEPTH) {
    Vector offset = masked(LOAD(x, DOWNWARD(d)) - centre, IS_ROW(d) ? 255 : 0);
    sum += offset;
    squares += offset * offset;
  }
  STORE_BAND_SUMS(sum, squares, if (bands == 1) TO_MOMENTS)
}

// Where the windows of a max pooling tile its input, the rows are pooled pixels. This finds the window of vector `i`.
#define FIND_WINDOW(i) \
  int pixel = (i) / columns, px = pixel % out_width, py = pixel / out_width % out_height; \
  int corner = (pixel / out_width / out_height * in_height + py * kernel_y) * in_width + px * kernel_x;
#define IN_WINDOW(down, right) ((corner + (down) * in_width + (right)) * columns + column)

KERNEL pooled_moment_sums(IN(x), OUT(y), OUT(winners), OUT(first), OUT(second), OUT(centres), int rows, int columns,
                          int lanes, int in_height, int in_width, int out_height, int out_width,
                          FIXED(kernel_y), FIXED(kernel_x)) {
  WALK
  START_MOMENTS
  EACH_STRETCH {
    FIND_WINDOW(DOWNWARD(0))
    Vector z = LOAD(x, IN_WINDOW(0, 0)), winner = splat(0);
    for (int place = 1; place < kernel_y * kernel_x; place++) {
      Vector rival = LOAD(x, IN_WINDOW(place / kernel_x, place % kernel_x));
      winner = if_greater(rival, z, splat((float)place), winner);
      z = maximum(z, rival);
    }
    STORE(y, DOWNWARD(0), z);
    STORE(winners, DOWNWARD(0), winner);
    sum += z - centre;
    squares += (z - centre) * (z - centre);
  }
  STORE_BAND_SUMS(sum, squares, if (bands == 1) TO_MOMENTS)
}

// One group a column. With `centres`, the totals become the mean and the variance.
KERNEL add_bands(IN(first), IN(second), IN(centres), OUT(first_total), OUT(second_total), int bands, int rows) {
  SHARED float shared[2][THREADS];
  int channel = GROUP * 8 + THREAD % 8, channels = GROUPS * 8;
  float a = 0, b = 0;
  for (int top = THREAD / 8; top < bands; top += DEPTH * THREADS / 8) EACH(d, DEPTH) {
    int band = top + d * THREADS / 8, at = min(band, bands - 1) * channels + channel;
    float more_a = AS(const float, first)[at], more_b = HAS(second) ? AS(const float, second)[at] : 0;
    a += band < bands ? more_a : 0;
    b += band < bands ? more_b : 0;
  }
  shared[0][THREAD] = a;
  shared[1][THREAD] = b;
  BARRIER;
  if (THREAD < 8) {
    for (int other = THREAD + 8; other < THREADS; other += 8) {
      a += shared[0][other];
      b += shared[1][other];
    }
    if (HAS(centres)) TO_MOMENTS
    AS(float, first_total)[channel] = a;
    if (HAS(second)) AS(float, second_total)[channel] = b;
  }
}

// ACTIVATE and SLOPE replace the vector `z` with the activation of it, and with its slope there.
#define INVERSE_ROOT(squares) masked(rsqrt(LOAD(squares, column) + epsilon), first_lanes(channels - 8 * column))
#define INVERSE_DEVIATION INVERSE_ROOT(variance)

// With `skip_mean`, the skip branch is normalised too.
KERNEL normalize_rows(IN(x), IN(mean), IN(variance), IN(weight), IN(bias), IN(skip), IN(skip_mean), IN(skip_variance),
                      IN(skip_weight), IN(skip_bias), OUT(y), OUT(mask),
                      int rows, int columns, int lanes, int channels, float epsilon) {
  WALK
  Vector centre = LOAD(mean, column), scale = INVERSE_DEVIATION * LOAD(weight, column), shift = LOAD(bias, column);
  Vector skip_centre = LOAD(skip_mean, column), skip_scale = INVERSE_ROOT(skip_variance) * LOAD(skip_weight, column);
  if (HAS(skip_bias)) shift += LOAD(skip_bias, column);
  EACH_STRETCH {
    Vector sources[DEPTH], skips[DEPTH];
    EACH(d, DEPTH) {
      sources[d] = LOAD(x, UPWARD(d));
      skips[d] = LOAD(skip, UPWARD(d));
    }
    EACH(d, DEPTH) {
      Vector z = (sources[d] - centre) * scale + shift;
      if (HAS(skip)) z += HAS(skip_mean) ? (skips[d] - skip_centre) * skip_scale : skips[d];
      int positive = 0;
      EACH(k, 8) positive |= (LANE(z, k) > 0) << k;
      ACTIVATE
      if (!KEEPS_ZERO) z = masked(z, first_lanes(channels - 8 * column));
      if (IS_ROW(d)) {
        STORE(y, UPWARD(d), z);
        if (HAS(mask)) AS(uchar, mask)[UPWARD(d)] = positive;
      }
    }
  }
}

KERNEL normalize_sums(IN(dy), IN(more_dy), IN(mask), IN(x), IN(mean), IN(variance), IN(weight), IN(bias), OUT(passed),
                      OUT(first), OUT(second), int rows, int columns, int lanes, int channels, float epsilon) {
  WALK
  Vector centre = LOAD(mean, column), sum = splat(0), weighted = splat(0);
#ifdef SLOPE
  Vector scale = INVERSE_DEVIATION * LOAD(weight, column), shift = LOAD(bias, column);
#endif
  EACH_STRETCH {
    Vector gradients[DEPTH];
    EACH(d, DEPTH) {
      Vector g = LOAD(dy, DOWNWARD(d)), offset = LOAD(x, DOWNWARD(d)) - centre;
      int bits = MASK_AT(DOWNWARD(d));
      if (HAS(more_dy)) g += LOAD(more_dy, DOWNWARD(d));
#ifdef SLOPE
      Vector z = offset * scale + shift;
      SLOPE
      g = g * z;
      bits &= first_lanes(channels - 8 * column);
#endif
      gradients[d] = g = masked(g, IS_ROW(d) ? bits : 0);
      sum += g;
      weighted += g * offset;
    }
    EACH(d, DEPTH) if (IS_ROW(d)) STORE(passed, DOWNWARD(d), gradients[d]);
  }
  weighted = weighted * INVERSE_DEVIATION;
  STORE_BAND_SUMS(sum, weighted, ;)
}

#define START_GRADIENT \
  Vector centre = LOAD(mean, column), inverse = INVERSE_DEVIATION, scale = inverse * LOAD(weight, column); \
  Vector level_part = scale * LOAD(total, column) * share, slope = scale * inverse * LOAD(weighted_total, column) * share;
#define GRADIENT_OF(g, offset) ((g) * scale - ((offset) * slope + level_part))

// With `bias`, dy passes a ReLU, whose input is worked out again.
KERNEL normalize_gradient(IN(dy), IN(mask), IN(x), IN(mean), IN(variance), IN(weight), IN(total), IN(weighted_total),
                          IN(bias), OUT(dx), int rows, int columns, int lanes, int channels, float epsilon, float share) {
  WALK
  START_GRADIENT
  Vector shift = LOAD(bias, column);
  EACH_STRETCH {
    Vector results[DEPTH];
    EACH(d, DEPTH) {
      Vector g = masked(LOAD(dy, UPWARD(d)), MASK_AT(UPWARD(d))), offset = LOAD(x, UPWARD(d)) - centre;
      results[d] = GRADIENT_OF(HAS(bias) ? if_greater(offset * scale + shift, splat(0), g, splat(0)) : g, offset);
    }
    EACH(d, DEPTH) if (IS_ROW(d)) STORE(dx, UPWARD(d), results[d]);
  }
}

// The last window of each axis also takes what is left over, which gets zeros.
KERNEL pooled_normalize_gradient(IN(dy), IN(mask), IN(x), IN(mean), IN(variance), IN(weight), IN(total),
                                 IN(weighted_total), IN(winners), OUT(dx), int rows, int columns, int lanes,
                                 int channels, float epsilon, float share, int in_height, int in_width, int out_height,
                                 int out_width, FIXED(kernel_y), FIXED(kernel_x)) {
  WALK
  START_GRADIENT
  EACH_STRETCH {
    FIND_WINDOW(UPWARD(0))
    Vector z = GRADIENT_OF(masked(LOAD(dy, UPWARD(0)), MASK_AT(UPWARD(0))), LOAD(x, UPWARD(0)) - centre);
    Vector winner = LOAD(winners, UPWARD(0));
    int tall = py + 1 < out_height ? kernel_y : in_height - py * kernel_y;
    int wide = px + 1 < out_width ? kernel_x : in_width - px * kernel_x;
    for (int r = 0; r < tall; r++) for (int s = 0; s < wide; s++) {
      float place = r < kernel_y && s < kernel_x ? (float)(r * kernel_x + s) : -1.0f;
      STORE(dx, IN_WINDOW(r, s), if_equal(winner, splat(place), z, splat(0)));
    }
  }
}
