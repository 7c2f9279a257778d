// Leaves the four words of Philox4x32-10 at this counter in a, b, c and d.
#define PHILOX(block) \
  uint a = block, b = sample, c = step, d = 0; \
  EACH(turn, 10) { \
    uint next_a = mul_hi(c, 0xCD9E8D57u) ^ b ^ (key_low + turn * 0x9E3779B9u); \
    uint next_c = mul_hi(a, 0xD2511F53u) ^ d ^ (key_high + turn * 0xBB67AE85u); \
    b = c * 0xCD9E8D57u; \
    d = a * 0xD2511F53u; \
    a = next_a; \
    c = next_c; \
  }

// `first` is the place of vector i's first element within its sample.
#define PLACE \
  int i = ITEM; \
  if (i >= vectors) return; \
  int row = i / columns, first = row % pixels * channels + i % columns * 8; \
  uint step = AS(const int, position)[0], sample = AS(const int, position)[1] + row / pixels;

KERNEL dropout(IN(x), IN(position), OUT(y), int vectors, int pixels, int columns, int channels,
               uint key_low, uint key_high, uint threshold, float scale) {
  PLACE
  int kept = 0;
  for (int block = (first + 7) / 4; block >= first / 4; block--) {
    PHILOX(block)
    kept = kept << 4 | (a >= threshold) | (b >= threshold) << 1 | (c >= threshold) << 2 | (d >= threshold) << 3;
  }
  STORE(y, i, masked(LOAD(x, i) * scale, kept >> first % 4));
}

KERNEL uniform(IN(position), OUT(y), int vectors, int pixels, int columns, int channels, uint key_low, uint key_high) {
  PLACE
  Vector z = splat(0);
  for (int block = first / 4; block <= (first + 7) / 4; block++) {
    PHILOX(block)
    EACH(k, 8) {
      int word = first + k - 4 * block;
      if (word >= 0 && word < 4) LANE(z, k) = (float)((word == 0 ? a : word == 1 ? b : word == 2 ? c : d) >> 8);
    }
  }
  STORE(y, i, masked(z * (1.0f / 16777216), first_lanes(channels - i % columns * 8)));
}
