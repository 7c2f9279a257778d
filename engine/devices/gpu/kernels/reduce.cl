// The sum or the maximum of a formula over the middle axis of (outer, reduced, inner) vectors. A team takes one
// part of that axis for one result. With ACROSS the axis includes the channels, and the lanes are combined too.

#if IS_MAXIMUM
#define NEUTRAL splat(as_float(0xFF800000u))
FUNCTION Vector combine(Vector total, Vector term) { return if_equal(term, term, maximum(total, term), term); }
#else
#define NEUTRAL splat(0)
FUNCTION Vector combine(Vector total, Vector term) { return total + term; }
#endif

KERNEL reduce(OPERANDS, int results, int inner, int reduced, int span, int parts, int team, int columns,
              int channels) {
  SHARED float shared[THREADS * 9];
  // Neighbouring threads read neighbouring vectors.
  int teams = THREADS / team, apart = ACROSS ? 1 : teams;
  int member = ACROSS ? THREAD % team : THREAD / teams, own = GROUP * teams + (ACROSS ? THREAD / team : THREAD % teams);
  int result = min(own, results - 1), part = result / inner % parts, outer = result / inner / parts;
  Vector total = NEUTRAL, out[1];
  for (int r = part * span + member; r < min(reduced, (part + 1) * span); r += team) {
    int i = (outer * reduced + r) * inner + result % inner, column = i % columns;
    COMPUTE
    total = combine(total, if_equal(masked(splat(1), first_lanes(channels - 8 * column)), splat(1), out[0], NEUTRAL));
  }
  EACH(k, 8) shared[THREAD * 9 + k] = LANE(total, k);
  BARRIER;
  if (member == 0 && own < results) {
    Vector other;
    for (int m = 1; m < team; m++) {
      EACH(k, 8) LANE(other, k) = shared[(THREAD + m * apart) * 9 + k];
      total = combine(total, other);
    }
    other = total;
    if (ACROSS) EACH(k, 7) total = combine(total, splat(LANE(other, k + 1)));
    STORE(y, result, masked(total, ACROSS ? 1 : first_lanes(channels - 8 * (result % columns))));
  }
}
