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
