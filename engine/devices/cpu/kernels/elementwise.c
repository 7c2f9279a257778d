/* Feeds whole tensors through a formula. */
#include "formula.h"
#include "types.h"

/* Element i is item i mod `period`. */
typedef struct {
    void *items;
    Index type, period;
} Operand;

typedef struct {
    Formula formula;
    Index size, channels, input_count, output_count;
    /* The inputs, and then the outputs. */
    const Operand *operands;
} Elementwise;

typedef struct {
    const Elementwise *elementwise;
    Index block, tasks;
} Job;

static void repeat(const Operand *operand, Index start, Index count, float *to) {
    if (operand->period == 1) {
        widen(operand->items, operand->type, 0, 1, to);
        fill_floats(to, to[0], count);
        return;
    }
    for (Index done = 0, phase = start % operand->period; done < count; phase = 0) {
        Index run = smaller(count - done, operand->period - phase);
        widen(operand->items, operand->type, phase, run, to + done);
        done += run;
    }
}

static void compute_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    const Elementwise *elementwise = job->elementwise;
    const Operand *operands = elementwise->operands;
    Index inputs = elementwise->input_count, all = inputs + elementwise->output_count, size = elementwise->size;
    Range part = part_of(up_to(size), job->block, job->tasks, task);
    float **slots = make_slots(&elementwise->formula, workspace);
    for (Index start = part.start; start < part.stop; start += job->block) {
        Index count = smaller(job->block, part.stop - start);
        for (Index slot = 0; slot < all; slot++) {
            const Operand *operand = &operands[slot];
            if (operand->type == FLOAT32 && operand->period == size && (size > 1 || slot >= inputs))
                slots[slot] = (float *)operand->items + start;
            else if (slot < inputs && (start == part.start || (operand->period > 1 && job->block % operand->period)))
                repeat(operand, start, count, slots[slot]);
        }
        if (start == part.start) run_setup(&elementwise->formula, slots, count);
        run_block(&elementwise->formula, slots, count);
        for (Index slot = inputs; slot < all; slot++)
            if (operands[slot].type != FLOAT32)
                narrow(operands[slot].items, operands[slot].type, start, count, slots[slot]);
    }
}

EXPORTED void singa_elementwise(Context *context, const Elementwise *elementwise) {
    /* When a block holds whole rows, vectors that repeat along the rows are laid out only once. */
    Index block = elementwise->channels <= BLOCK ? BLOCK / elementwise->channels * elementwise->channels : BLOCK;
    Index traffic = 2 * (elementwise->input_count + elementwise->output_count);
    double cycles = (double)elementwise->size / LANES * (elementwise->formula.cycles + traffic);
    Job job = {elementwise, block, task_count(context, cycles, divide_up(elementwise->size, block))};
    run_tasks(context, compute_part, &job, job.tasks, formula_floats(&elementwise->formula));
}
