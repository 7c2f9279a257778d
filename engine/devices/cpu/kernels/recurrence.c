/* A recurrent cell over all steps. A task takes some samples from the first step to the last, so none waits. */
#include "convolution.h"
#include "maths.h"

/* In the order of `Cell` in recurrence.py. */
enum { TANH, RELU, GRU, LSTM };

/* Forward, `states` and `notes` are written. Backward, `given` and for a GRU `own` are. */
typedef struct {
    float *given;
    const float *filter, *bias, *lengths, *first_state, *first_memory;
    float *states, *notes, *own;
    const float *dy;
    Index samples, steps, units, cell, reverse;
} Recurrence;

typedef struct {
    const Recurrence *op;
    Index gates, noted, tasks;
    Matrix filter;
} Job;

/* One sample at one step. What comes before the first step is NULL where it is 0. */
typedef struct {
    Index row;
    bool is_inside;
    const float *state, *memory;
} Place;

INLINE Index step_at(const Recurrence *op, Index turn) { return op->reverse ? op->steps - 1 - turn : turn; }

static Place place_of(const Job *job, Index sample, Index turn) {
    const Recurrence *op = job->op;
    Index step = step_at(op, turn), before = sample * op->steps + step_at(op, turn - 1);
    Place place = {sample * op->steps + step, !op->lengths || op->lengths[sample] > step};
    if (turn) place.state = op->states + before * op->units, place.memory = op->notes + (before + 1) * job->noted - op->units;
    if (!turn && op->first_state) place.state = op->first_state + sample * op->units;
    if (!turn && op->first_memory) place.memory = op->first_memory + sample * op->units;
    return place;
}

/* A panel of the filter stays in the first-level cache while all rows pass it, and the next is fetched meanwhile. */
static void multiply_by_panels(Product product) {
    const Product whole = product;
    for (Index column = 0; column < whole.columns; column += PANEL) {
        Index next = column + PANEL < whole.columns ? column + PANEL : 0;
        product.columns = smaller(PANEL, whole.columns - column);
        product.right = from(whole.right, 0, column), product.result = from(whole.result, 0, column);
        product.bias = whole.bias ? whole.bias + column : NULL;
        product.upcoming[0] = (Upcoming){panel_at(&whole.right, next).data, 1, whole.depth * smaller(PANEL, whole.columns - next)};
        multiply(&product);
    }
}

#define PART(row, number) load_some((row) + (number) * units + at, count)
#define PUT(row, number, vector) store_some((row) + (number) * units + at, vector, count)
#define OR_ZERO(row) ((row) ? PART(row, 0) : splat(0))

static void advance(const Job *job, Place place, const float *own) {
    const Index units = job->op->units, cell = job->op->cell;
    const float *given = job->op->given + place.row * job->gates;
    float *state = job->op->states + place.row * units, *notes = job->op->notes + place.row * job->noted;
    const Integers inside = splat(place.is_inside) > 0;
    for (Index at = 0; at < units; at += LANES) {
        Index count = units - at;
        Vector first = PART(given, 0) + PART(own, 0), result;
        if (cell == LSTM) {
            Vector entry = sigmoid(first), keep = sigmoid(PART(given, 1) + PART(own, 1));
            Vector fresh = hyperbolic_tangent(PART(given, 2) + PART(own, 2)), out = sigmoid(PART(given, 3) + PART(own, 3));
            Vector memory = only(inside, keep * OR_ZERO(place.memory) + entry * fresh);
            PUT(notes, 0, entry), PUT(notes, 1, keep), PUT(notes, 2, fresh), PUT(notes, 3, out), PUT(notes, 4, memory);
            result = out * hyperbolic_tangent(memory);
        } else if (cell == GRU) {
            Vector reset = sigmoid(first), keep = sigmoid(PART(given, 1) + PART(own, 1)), term = PART(own, 2);
            Vector fresh = hyperbolic_tangent(PART(given, 2) + reset * term);
            PUT(notes, 0, reset), PUT(notes, 1, keep), PUT(notes, 2, fresh), PUT(notes, 3, term);
            result = fresh + keep * (OR_ZERO(place.state) - fresh);
        } else PUT(notes, 0, result = cell == TANH ? hyperbolic_tangent(first) : rectify(first));
        PUT(state, 0, only(inside, result));
    }
}

static void run_forward(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Recurrence *op = job->op;
    Range samples = part_of(up_to(op->samples), 1, job->tasks, task);
    Index pitch = spread_step(job->gates), state_pitch = spread_step(op->units);
    /* A copy, since the states' own rows lie a power of two apart and would evict each other. */
    float *states = workspace + length(samples) * pitch;
    for (Index turn = 0; turn < op->steps; turn++) {
        for (Index row = 0; row < length(samples); row++) {
            const float *state = place_of(job, samples.start + row, turn).state;
            if (state) copy_floats(states + row * state_pitch, state, op->units);
            else fill_floats(states + row * state_pitch, 0, op->units);
        }
        multiply_by_panels((Product){length(samples), job->gates, op->units, by_rows(states, state_pitch), job->filter,
                                     plain(workspace, pitch), op->bias});
        for (Index row = 0; row < length(samples); row++)
            advance(job, place_of(job, samples.start + row, turn), workspace + row * pitch);
    }
}

/* `carried` holds the state's and the memory's gradient from the later step, and gets what goes on directly. */
static void retreat(const Job *job, Place place, float *carried, float *own) {
    const Index units = job->op->units, cell = job->op->cell;
    const float *dy = job->op->dy + place.row * units, *notes = job->op->notes + place.row * job->noted;
    const Integers inside = splat(place.is_inside) > 0;
    float *given = job->op->given + place.row * job->gates;
    for (Index at = 0; at < units; at += LANES) {
        Index count = units - at;
        Vector dh = only(inside, PART(dy, 0) + PART(carried, 0)), first = PART(notes, 0), direct = splat(0);
        if (cell == LSTM) {
            Vector keep = PART(notes, 1), fresh = PART(notes, 2), out = PART(notes, 3);
            Vector shown = hyperbolic_tangent(PART(notes, 4));
            Vector dc = only(inside, PART(carried, 1) + dh * out * (1 - shown * shown));
            PUT(own, 0, dc * fresh * first * (1 - first)), PUT(own, 1, dc * OR_ZERO(place.memory) * keep * (1 - keep));
            PUT(own, 2, dc * first * (1 - fresh * fresh)), PUT(own, 3, dh * shown * out * (1 - out));
            PUT(carried, 1, dc * keep);
        } else if (cell == GRU) {
            Vector keep = PART(notes, 1), fresh = PART(notes, 2), dn = dh * (1 - keep) * (1 - fresh * fresh);
            PUT(own, 0, dn * PART(notes, 3) * first * (1 - first));
            PUT(own, 1, dh * (OR_ZERO(place.state) - fresh) * keep * (1 - keep));
            PUT(own, 2, dn * first), PUT(given, 2, dn);
            direct = dh * keep;
        } else PUT(own, 0, cell == TANH ? dh * (1 - first * first) : only(first > 0, dh));
        PUT(carried, 0, direct);
    }
    copy_floats(given, own, cell == GRU ? 2 * units : job->gates);
    if (job->op->own) copy_floats(job->op->own + place.row * job->gates, own, job->gates);
}

static void run_backward(const void *argument, Index task, float *workspace) {
    enum { BLOCK_DEPTH = 256 };
    const Job *job = argument;
    const Recurrence *op = job->op;
    Range samples = part_of(up_to(op->samples), 1, job->tasks, task);
    Index pitch = spread_step(job->gates), carried_pitch = spread_step(2 * op->units);
    float *carried = workspace + length(samples) * pitch;
    fill_floats(carried, 0, length(samples) * carried_pitch);
    for (Index turn = op->steps - 1; turn >= 0; turn--) {
        for (Index row = 0; row < length(samples); row++)
            retreat(job, place_of(job, samples.start + row, turn), carried + row * carried_pitch, workspace + row * pitch);
        for (Index gate = 0; turn && gate < job->gates; gate += BLOCK_DEPTH)
            multiply_by_panels((Product){length(samples), op->units, smaller(BLOCK_DEPTH, job->gates - gate),
                                         by_rows(workspace + gate, pitch), from(job->filter, gate, 0),
                                         plain(carried, carried_pitch), .accumulate = true});
    }
}

static void transpose_panel(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    Index units = job->op->units;
    transpose_filter(&(Layer){.inputs = units}, packed(job->op->filter, units, job->gates), up_to(units),
                     (Range){task * PANEL, smaller(units, (task + 1) * PANEL)}, up_to(job->gates),
                     job->filter.data + task * PANEL * job->gates);
}

EXPORTED void singa_recurrence(Context *context, const Recurrence *op) {
    Index gates = (op->cell == LSTM ? 4 : op->cell == GRU ? 3 : 1) * op->units;
    double cycles = product_cycles(op->samples * op->steps, gates, op->units);
    Job job = {op, gates, gates + (op->cell >= GRU) * op->units,
               task_count(context, cycles, smaller(context->threads, op->samples)), packed(op->filter, op->units, gates)};
    if (op->dy) {
        job.filter = packed(take_floats(context, gates * round_up(op->units, PANEL)), gates, round_up(op->units, PANEL));
        run_tasks(context, transpose_panel, &job, divide_up(op->units, PANEL), 0);
    }
    run_tasks(context, op->dy ? run_backward : run_forward, &job, job.tasks,
              divide_up(op->samples, job.tasks) * (spread_step(gates) + spread_step(2 * op->units)));
}
