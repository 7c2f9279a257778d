// Bit k says whether word k of Philox4x32-10 at this counter reaches the threshold.
FUNCTION int kept_of_four(uint block, uint sample, uint step, uint key_low, uint key_high, uint threshold) {
  uint a = block, b = sample, c = step, d = 0;
  EACH(turn, 10) {
    uint next_a = mul_hi(c, 0xCD9E8D57u) ^ b ^ (key_low + turn * 0x9E3779B9u);
    uint next_c = mul_hi(a, 0xD2511F53u) ^ d ^ (key_high + turn * 0xBB67AE85u);
    b = c * 0xCD9E8D57u;
    d = a * 0xD2511F53u;
    a = next_a;
    c = next_c;
  }
  return (a >= threshold) | (b >= threshold) << 1 | (c >= threshold) << 2 | (d >= threshold) << 3;
}

KERNEL dropout(IN(x), IN(position), OUT(y), int vectors, int pixels, int columns, int channels,
               uint key_low, uint key_high, uint threshold, float scale) {
  int i = ITEM;
  if (i >= vectors) return;
  int row = i / columns, first = row % pixels * channels + i % columns * 8;
  uint step = AS(const int, position)[0], sample = AS(const int, position)[1] + row / pixels;
  int kept = 0;
  for (int block = (first + 7) / 4; block >= first / 4; block--)
    kept = kept << 4 | kept_of_four(block, sample, step, key_low, key_high, threshold);
  STORE(y, i, masked(LOAD(x, i) * scale, kept >> first % 4));
}
