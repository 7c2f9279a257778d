// Convolution as a product in register tiles of 8 x 8. A dense layer is the 1 x 1 case.
//
// Filters are first packed as float32 [tap][source channel][target column] vectors. A target column reads only the
// `span` vectors of source channels that hold its groups, and the packing has zeros where groups differ. So one
// kernel serves any number of groups, forward (x to y) and backward (dy to dx).
// LIVE is how many lanes of a source vector can be other than padding.

FUNCTION int first_source(int column, int source_group, int target_group, int source_columns, int span) {
  return min(column * 8 / target_group * source_group / 8, source_columns - span);
}
#define FIRST_SOURCE(column) first_source(column, source_group, target_group, source_columns, span)

KERNEL pack_filter(IN(weights), OUT(packed), int vectors, int taps, int pitch, int backward, int groups,
                   int source_group, int target_group, int source_columns, int columns, int span) {
  int i = ITEM;
  if (i >= vectors) return;
  int column = i % columns, line = i / columns, tap = line / (span * 8);
  int source = FIRST_SOURCE(column) * 8 + line % (span * 8), group = source / source_group;
  Vector result;
  EACH(k, 8) {
    int target = column * 8 + k, target_inside = target - group * target_group;
    int is_joined = group < groups && target_inside >= 0 && target_inside < target_group;
    int at = backward ? (source * taps + tap) * pitch + target_inside
                      : (target * taps + tap) * pitch + source - group * source_group;
    LANE(result, k) = is_joined ? GET(weights, at) : 0.0f;
  }
  STORE(packed, i, result);
}

// The source coordinate that a tap joins to a target coordinate, or -1.
FUNCTION int tapped(int target, int reach, int stride, int size, int backward) {
  int source = target * stride + reach;
  if (backward) source = stride == 1 ? target - reach : (target - reach) % stride ? -1 : (target - reach) / stride;
  return source < size ? source : -1;
}

// A thread's tile is one column at one pixel of 8 samples. They all meet the padding and the stride's gaps at
// the same taps, which are skipped.
KERNEL convolve(IN(source), IN(packed), IN(bias), OUT(target), int tiles, int samples, int backward, int relu,
                int source_height, int source_width, int height, int width, int kernel_y, int kernel_x,
                int stride_y, int stride_x, int before_y, int before_x, int dilation_y, int dilation_x,
                int source_group, int target_group, int source_columns, int columns, int span) {
  int i = ITEM;
  if (i >= tiles) return;
  int column = i % columns, pixel = i / columns % (height * width), first_sample = i / (columns * height * width) * 8;
  int starts[8];
  Vector sums[8];
  EACH(n, 8) {
    starts[n] = min(first_sample + n, samples - 1) * source_height * source_width * source_columns;
    sums[n] = LOAD(bias, column);
  }
  int first = FIRST_SOURCE(column), py = pixel / width, px = pixel % width;
  for (int r = 0; r < kernel_y; r++) {
    int y = tapped(py, r * dilation_y - before_y, stride_y, source_height, backward);
    for (int s = 0; y >= 0 && s < kernel_x; s++) {
      int x = tapped(px, s * dilation_x - before_x, stride_x, source_width, backward);
      int at = (y * source_width + x) * source_columns + first, line = (r * kernel_x + s) * span * 8;
      for (int v = 0; x >= 0 && v < span; v++) {
        Vector factors[LIVE];
        EACH(k, LIVE) factors[k] = LOAD(packed, (line + v * 8 + k) * columns + column);
        EACH(n, 8) {
          Vector inputs = LOAD(source, starts[n] + at + v);
          EACH(k, LIVE) sums[n] += LANE(inputs, k) * factors[k];
        }
      }
    }
  }
  EACH(n, 8) if (first_sample + n < samples)
    STORE(target, ((first_sample + n) * height * width + pixel) * columns + column, relu ? maximum(sums[n], splat(0)) : sums[n]);
}

// A thread's tile is one tap of 8 filters and 8 channels, over one part of dy's lines of pixels. Each part leaves
// its sums in the packed order.
KERNEL filter_sums(IN(x), IN(dy), OUT(parts), int tiles, int lines, int part_lines,
                   int source_height, int source_width, int height, int width, int kernel_y, int kernel_x,
                   int stride_y, int stride_x, int before_y, int before_x, int dilation_y, int dilation_x,
                   int source_group, int target_group, int source_columns, int columns, int span) {
  int i = ITEM;
  if (i >= tiles) return;
  int column = i % columns, v = i / columns % span, taps = kernel_y * kernel_x;
  int tap = i / (columns * span) % taps, part = i / (columns * span * taps);
  int reach_y = tap / kernel_x * dilation_y - before_y, reach_x = tap % kernel_x * dilation_x - before_x;
  int first = (max(0, -reach_x) + stride_x - 1) / stride_x;
  int end = min(width, (max(0, source_width - reach_x) + stride_x - 1) / stride_x);
  int source_column = FIRST_SOURCE(column) + v;
  Vector sums[LIVE];
  EACH(k, LIVE) sums[k] = splat(0);
  for (int line = part * part_lines; line < min(lines, (part + 1) * part_lines); line++) {
    int y = line % height * stride_y + reach_y, start = (line / height * source_height + y) * source_width + reach_x;
    for (int px = first; y >= 0 && y < source_height && px < end; px++) {
      Vector inputs = LOAD(x, (start + px * stride_x) * source_columns + source_column);
      Vector gradients = LOAD(dy, (line * width + px) * columns + column);
      EACH(k, LIVE) sums[k] += LANE(inputs, k) * gradients;
    }
  }
  EACH(k, LIVE) STORE(parts, (i / columns * 8 + k) * columns + column, sums[k]);
}

// Adds up the parts. A thread takes one channel and tap of 8 filters, padding included.
KERNEL unpack_filter(IN(parts), OUT(weights), int count, int part_count, int taps, int pitch, int groups,
                     int source_group, int target_group, int source_columns, int columns, int span) {
  int i = ITEM;
  if (i >= count) return;
  int inside = i % pitch, tap = i / pitch % taps, column = i / (pitch * taps), summed_group = -1;
  Vector sum = splat(0);
  for (int k = 0; k < 8; k++) {
    int target = column * 8 + k, group = target / target_group, is_real = group < groups && inside < source_group;
    if (is_real && group != summed_group) {
      int line = tap * span * 8 + group * source_group + inside - FIRST_SOURCE(column) * 8;
      sum = splat(0);
      for (int part = 0; part < part_count; part++) sum += LOAD(parts, (part * taps * span * 8 + line) * columns + column);
      summed_group = group;
    }
    PUT(weights, (target * taps + tap) * pitch + inside, is_real ? LANE(sum, k) : 0.0f);
  }
}
