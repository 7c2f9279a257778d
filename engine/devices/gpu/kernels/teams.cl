// Kernels in which a team of neighbouring threads reduces something together. A team's size divides THREADS.

FUNCTION float team_sum(LOCAL float* shared, int team, float part) {
  shared[THREAD] = part;
  BARRIER;
  float sum = 0;
  for (int k = THREAD / team * team, end = k + team; k < end; k++) sum += shared[k];
  return sum;
}

FUNCTION float team_maximum(LOCAL float* shared, int team, float part) {
  shared[THREAD] = part;
  BARRIER;
  for (int k = THREAD / team * team, end = k + team; k < end; k++) part = fmax(part, shared[k]);
  return part;
}

// Each group adds up one stretch of one tensor, or its squares, into lane 0 of a vector of `sums`.
KERNEL total(IN(jobs), OUT(block0), OUT(block1), OUT(sums), int first_sum, int stretch) {
  SHARED float shared[THREADS];
  GLOBAL const Wide* job = AS(const Wide, jobs) + GROUP * 3;
  BIND(x, ADDRESS(job[1]));
  int start = job[0] * stretch, end = min(start + stretch, (int)job[2]);
  Vector sum = splat(0);
  for (int top = start + THREAD; top < end; top += DEPTH * THREADS) EACH(d, DEPTH) {
    Vector term = masked(LOAD(x, min(top + d * THREADS, end - 1)), top + d * THREADS < end ? 255 : 0);
    sum += SQUARES ? term * term : term;
  }
  float part = 0;
  EACH(k, 8) part += LANE(sum, k);
  shared[THREAD] = part;
  BARRIER;
  if (THREAD == 0) {
    sum = splat(0);
    for (int k = 0; k < THREADS; k += 8) EACH(j, 8) LANE(sum, j) += shared[k + j];
    part = 0;
    EACH(k, 8) part += LANE(sum, k);
    STORE(sums, first_sum + GROUP, masked(splat(part), 1));
  }
}

// A team a row. Spare teams repeat the last row, because every thread must reach the barriers.
#define ROW_TEAM \
  int member = THREAD % team, is_spare = ITEM / team >= rows, start = min(ITEM / team, rows - 1) * pitch;
#define EACH_CHANNEL(end) for (int c = member; c < (end); c += team)

KERNEL log_softmax(IN(x), OUT(y), int rows, int channels, int pitch, int team) {
  SHARED float tops[THREADS], sums[THREADS];
  ROW_TEAM
  float top = GET(x, start), sum = 0;
  EACH_CHANNEL(channels) top = fmax(top, GET(x, start + c));
  top = team_maximum(tops, team, top);
  EACH_CHANNEL(channels) sum += exp(GET(x, start + c) - top);
  float logarithm = log(team_sum(sums, team, sum));
  EACH_CHANNEL(is_spare ? 0 : pitch) PUT(y, start + c, c < channels ? GET(x, start + c) - top - logarithm : 0.0f);
}

KERNEL log_softmax_gradient(IN(dy), IN(y), OUT(dx), int rows, int channels, int pitch, int team) {
  SHARED float sums[THREADS];
  ROW_TEAM
  float sum = 0;
  EACH_CHANNEL(channels) sum += GET(dy, start + c);
  sum = team_sum(sums, team, sum);
  EACH_CHANNEL(is_spare ? 0 : pitch)
    PUT(dx, start + c, c < channels ? GET(dy, start + c) - exp(GET(y, start + c)) * sum : 0.0f);
}

// A team for each of a sample's `sets` of channels. The last set's team also clears the padding.
#define SET_TEAM \
  int member = THREAD % team, is_spare = ITEM / team >= teams, owner = min(ITEM / team, teams - 1); \
  int set = owner % sets, start = owner / sets * pixels * pitch + set * width; \
  int scale_at = owner / sets * scales_pitch + set; \
  int written = set == sets - 1 ? pitch - set * width : width; \
  float share = 1.0f / (pixels * width);
#define EACH_ELEMENT(across) for (int e = member; e < pixels * (across); e += team)
#define ELEMENT(across) (start + e / (across) * pitch + e % (across))

KERNEL standardize(IN(x), OUT(y), OUT(scales), int teams, int sets, int width, int pixels, int pitch,
                   int scales_pitch, int team, float epsilon) {
  SHARED float sums[THREADS], squares[THREADS];
  SET_TEAM
  float centre = GET(x, start), sum = 0, square = 0;
  EACH_ELEMENT(width) sum += GET(x, ELEMENT(width)) - centre;
  float mean = centre + team_sum(sums, team, sum) * share;
  EACH_ELEMENT(width) {
    float offset = GET(x, ELEMENT(width)) - mean;
    square += offset * offset;
  }
  float scale = rsqrt(team_sum(squares, team, square) * share + epsilon);
  if (!is_spare) {
    EACH_ELEMENT(written) PUT(y, ELEMENT(written), e % written < width ? (GET(x, ELEMENT(written)) - mean) * scale : 0.0f);
    for (int k = member; k < (set == sets - 1 ? scales_pitch - set : 1); k += team) PUT(scales, scale_at + k, k ? 0.0f : scale);
  }
}

KERNEL standardize_gradient(IN(dy), IN(y), IN(scales), OUT(dx), int teams, int sets, int width, int pixels, int pitch,
                            int scales_pitch, int team) {
  SHARED float sums[THREADS], products[THREADS];
  SET_TEAM
  float sum = 0, product = 0, scale = GET(scales, scale_at);
  EACH_ELEMENT(width) {
    float g = GET(dy, ELEMENT(width));
    sum += g;
    product += g * GET(y, ELEMENT(width));
  }
  sum = team_sum(sums, team, sum) * share;
  product = team_sum(products, team, product) * share;
  if (!is_spare) EACH_ELEMENT(written) {
    int at = ELEMENT(written);
    PUT(dx, at, e % written < width ? scale * (GET(dy, at) - sum - GET(y, at) * product) : 0.0f);
  }
}
