// Moves a row of each table, whose elements are 4 bytes, from or to a tensor. A cursor outside a table touches
// no memory there. With `advance` there is a single group, which then adds 1 to the cursor.
KERNEL move_rows(IN(jobs), OUT(block0), OUT(block1), OUT(cursor), int job_count, int to_tables, int advance) {
  int place = AS(int, cursor)[0];
  for (int j = 0; j < job_count; j++) {
    GLOBAL const Wide* job = AS(const Wide, jobs) + j * 7;
    int is_inside = place >= 0 && place < job[3], count = job[4], channels = job[5], pitch = job[6];
    GLOBAL uint* entries = (GLOBAL uint*)ADDRESS(job[1]) + (Wide)place * (count / pitch * channels);
    GLOBAL uint* tensor = (GLOBAL uint*)ADDRESS(job[2]);
    for (int i = ITEM; i < count; i += GROUPS * THREADS) {
      int at = i / pitch * channels + i % pitch, is_real = is_inside && i % pitch < channels;
      if (!to_tables) tensor[i] = is_real ? entries[at] : 0;
      else if (is_real) entries[at] = tensor[i];
    }
  }
  BARRIER;
  if (advance && THREAD == 0) AS(int, cursor)[0] = place + 1;
}

#define PLACE \
  int i = ITEM; \
  if (i >= vectors) return; \
  int pixel = i / columns, px = pixel % width, py = pixel / width % height; \
  int sample = pixel / (width * height);

// The pixel that stands in for a coordinate. `mirror` is 0 to repeat the edge, 1 to reflect, 2 to reflect the edge too.
FUNCTION int stand_in(int coordinate, int size, int mirror) {
  if (!mirror || size == 1 || (coordinate >= 0 && coordinate < size)) return max(0, min(coordinate, size - 1));
  int period = 2 * (size + mirror - 2), folded = (coordinate % period + period) % period;
  return folded < size ? folded : period - folded - (mirror - 1);
}

KERNEL gather(IN(store), IN(placements), IN(scale), IN(shift), OUT(y), int vectors, int columns, int channels,
              int height, int width, int stored_count, int stored_height, int stored_width, int stored_pitch,
              int placements_pitch, int mirror, int zeros) {
  PLACE
  int column = i % columns;
  GLOBAL const int* p = AS(const int, placements) + sample * placements_pitch;
  int wanted_y = p[TOP] + py * p[ROW_STEP], iy = stand_in(wanted_y, stored_height, mirror);
  int wanted_x = p[LEFT] + px * p[COLUMN_STEP], ix = stand_in(wanted_x, stored_width, mirror);
  Wide picture = max(0, min(p[INDEX], stored_count - 1));
  Wide at = ((picture * stored_height + iy) * stored_width + ix) * stored_pitch + column * 8;
  int live = zeros && (iy != wanted_y || ix != wanted_x) ? 0 : channels - column * 8;
  Vector raw;
  EACH(k, 8) LANE(raw, k) = k < live ? GET(store, at + k) : 0.0f;
  int is_cut = py >= p[CUT_TOP] && py < p[CUT_BOTTOM] && px >= p[CUT_LEFT] && px < p[CUT_RIGHT];
  STORE(y, i, masked(raw * LOAD(scale, column) + LOAD(shift, column), is_cut ? 0 : 255));
}

KERNEL blend(IN(x), IN(partners), IN(mixtures), OUT(y), int vectors, int columns, int height, int width,
             int mixtures_pitch) {
  PLACE
  GLOBAL const float* m = AS(const float, mixtures) + sample * mixtures_pitch;
  float share = py >= m[TOP] && py < m[BOTTOM] && px >= m[LEFT] && px < m[RIGHT] ? m[SHARE] : 0.0f;
  Vector own = LOAD(x, i);
  STORE(y, i, own + share * (LOAD(partners, i) - own));
}
