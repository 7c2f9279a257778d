// Matrix products, lookups, and sums into a table's rows.

// A thread's tile is one vector of 4 rows. LEFT_START and RIGHT_START find matrix `batch` in the factors.
KERNEL matmul(OPERANDS, int tiles, int rows, int columns, int channels, int depth, int left_row, int left_depth,
              int right_depth, int right_column) {
  int i = ITEM;
  if (i >= tiles) return;
  int column = i % columns, bands = (rows + 3) / 4, top = i / columns % bands * 4, batch = i / columns / bands;
  int left_at = LEFT_START, right_at = RIGHT_START + 8 * column * right_column, live = channels - 8 * column;
  Vector sums[4], factor;
  EACH(n, 4) sums[n] = splat(0);
  for (int d = 0; d < depth; d++, left_at += left_depth, right_at += right_depth) {
    if (RIGHT_HAS_VECTORS) factor = LOAD(right, right_at / 8);
    else EACH(k, 8) LANE(factor, k) = GET(right, right_at + min(k, live - 1) * right_column);
    EACH(n, 4) sums[n] += GET(left, left_at + min(top + n, rows - 1) * left_row) * factor;
  }
  EACH(n, 4) if (top + n < rows) STORE(y, (batch * rows + top + n) * columns + column, masked(sums[n], first_lanes(live)));
}

// The table's row for index `at`, or -1.
FUNCTION int row_of(float index, int table_rows) { return index >= 0 && index < table_rows ? (int)index : -1; }
#define ROW(at) row_of(GET(indices, at), table_rows)
// The indices' places, in runs that are sorted by row. An absent `order` is the places as they come.
#define PLACE(at) (HAS(order) ? AS(const int, order)[at] : (at))

// Sets `low` to the first of the places `low` to `high` - 1 whose row is at least `wanted`.
#define SEARCH(wanted) \
  while (low < high) { \
    int middle = low + (high - low) / 2; \
    if (ROW(PLACE(middle)) < (wanted)) low = middle + 1; \
    else high = middle; \
  }

KERNEL take(IN(x), IN(indices), OUT(y), int vectors, int width, int table_rows) {
  int i = ITEM;
  if (i >= vectors) return;
  int row = ROW(i / width);
  STORE(y, i, masked(LOAD(x, max(row, 0) * width + i % width), row < 0 ? 0 : 255));
}

// Merges neighbouring runs of `run` places. Each place counts those of the other run that go before it.
KERNEL merge_runs(IN(indices), IN(order), OUT(merged), int count, int run, int table_rows) {
  int i = ITEM;
  if (i >= count) return;
  int is_second = i / run % 2, start = (i / run - is_second) * run, place = PLACE(i), row = ROW(place);
  int first = is_second ? start : start + min(run, count - start), low = first, high = first + min(run, count - first);
  SEARCH(row + is_second)
  AS(int, merged)[start + i % run + low - first] = place;
}

KERNEL scatter_add(IN(x), IN(indices), IN(order), OUT(y), int vectors, int width, int table_rows, int count) {
  int i = ITEM;
  if (i >= vectors) return;
  int low = 0, high = count;
  SEARCH(i / width)
  Vector sum = splat(0);
  for (; low < count && ROW(PLACE(low)) == i / width; low++) sum += LOAD(x, PLACE(low) * width + i % width);
  STORE(y, i, sum);
}
