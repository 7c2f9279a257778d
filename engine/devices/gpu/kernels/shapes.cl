// Kernels that only move elements, as UNIT, a type of their size. A thread writes one, or a zero of the padding.

// The same elements in row-major order, between any two layouts.
KERNEL repack(IN(x), OUT(y), int count, int size, int channels, int pitch, int source_channels, int source_pitch) {
  int i = ITEM;
  if (i >= count) return;
  int element = i / pitch * channels + i % pitch, is_real = i % pitch < channels && element < size;
  AS(UNIT, y)[i] = is_real ? AS(const UNIT, x)[element / source_channels * source_pitch + element % source_channels] : 0;
}

// The same elements when each sample is read channel by channel.
KERNEL reshape(IN(x), OUT(y), int count, int pixels, int channels, int pitch, int source_pixels, int source_pitch) {
  int i = ITEM;
  if (i >= count) return;
  int row = i / pitch, channel = i % pitch, element = channel * pixels + row % pixels;
  int at = (row / pixels * source_pixels + element % source_pixels) * source_pitch + element / source_pixels;
  AS(UNIT, y)[i] = channel < channels ? AS(const UNIT, x)[at] : 0;
}

// From each row of x, `length` units into a row of y, followed by zeros up to `written`.
KERNEL copy_ranges(IN(x), OUT(y), int count, int length, int written, int start, int pitch, int source_start,
                   int source_pitch) {
  int i = ITEM;
  if (i >= count) return;
  int row = i / written, at = i % written;
  UNIT unit = ZEROS(UNIT);
  if (at < length) unit = AS(const UNIT, x)[row * source_pitch + source_start + at];
  AS(UNIT, y)[row * pitch + start + at] = unit;
}

KERNEL channel_window_sum(IN(x), OUT(y), int count, int channels, int pitch, int before, int after) {
  int i = ITEM;
  if (i >= count) return;
  int channel = i % pitch;
  float sum = 0;
  for (int k = -min(before, channel); channel < channels && k <= min(after, channels - 1 - channel); k++) sum += GET(x, i + k);
  PUT(y, i, sum);
}

// Unlike the others, a thread writes a vector. x has a single column.
KERNEL unfold(IN(x), OUT(y), int vectors, int height, int width, int out_height, int out_width, int stride_y,
              int stride_x, int before_y, int before_x, int dilation_y, int dilation_x,
              FIXED(columns), FIXED(channels), FIXED(kernel_y), FIXED(kernel_x)) {
  int i = ITEM;
  if (i >= vectors) return;
  int pixel = i / columns, line = pixel / out_width, sample = line / out_height;
  int top = line % out_height * stride_y - before_y, left = pixel % out_width * stride_x - before_x;
  Vector z;
  EACH(k, 8) {
    int place = i % columns * 8 + k, tap = place / channels;
    int iy = top + tap / kernel_x * dilation_y, ix = left + tap % kernel_x * dilation_x;
    int is_real = tap < kernel_y * kernel_x && iy >= 0 && iy < height && ix >= 0 && ix < width;
    LANE(z, k) = is_real ? GET(x, ((sample * height + iy) * width + ix) * 8 + place % channels) : 0.0f;
  }
  STORE(y, i, z);
}

// A thread writes a vector. ROW_START finds its row in x, where its channels are `step` apart.
KERNEL permute(OPERANDS, int vectors, int columns, int channels, int step) {
  int i = ITEM;
  if (i >= vectors) return;
  int first = i % columns * 8, at = ROW_START + first * step;
  Vector z;
  if (KEEPS_CHANNELS) z = LOAD(x, at / 8);
  else EACH(k, 8) LANE(z, k) = first + k < channels ? GET(x, at + k * step) : 0.0f;
  STORE(y, i, z);
}
