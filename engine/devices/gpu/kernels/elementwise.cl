// Formulas. COMPUTE fills `out` from vector i of the operands, and STORE_OUTPUTS writes it.

// All loads come before the first store, since an output may be an input. That also keeps them in flight together.
#define APPLY(part) \
  Vector results[DEPTH][OUTPUTS]; \
  EACH(d, DEPTH) { \
    int i = min(((part) * DEPTH + d) * THREADS + THREAD, vectors - 1), column = i % columns; \
    int live = first_lanes(min(channels - 8 * column, limit - 8 * i)); \
    Vector* out = results[d]; \
    COMPUTE \
    EACH(k, OUTPUTS) out[k] = masked(out[k], live); \
  } \
  EACH(d, DEPTH) { \
    int i = ((part) * DEPTH + d) * THREADS + THREAD; \
    Vector* out = results[d]; \
    if (i < vectors) { STORE_OUTPUTS } \
  }

KERNEL elementwise(OPERANDS, int vectors, int columns, int channels, int limit) {
  APPLY(GROUP)
}

// One formula over many tensors. Each group finds its own in a table.
KERNEL elementwise_many(IN(jobs), OUT(block0), OUT(block1)) {
  GLOBAL const Wide* job = AS(const Wide, jobs) + (Wide)GROUP * JOB_LENGTH;
  int part = job[0], vectors = job[1], columns = job[2], channels = job[3], limit = job[4];
  BIND_OPERANDS
  APPLY(part)
}
