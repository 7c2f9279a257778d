/* Feeds whole tensors through a formula. */
#include "elementwise.h"

#include "types.h"

static void lay_out(const Operand *operand, Index start, Index count, float *to) {
    Run inner = operand->period == 1 ? (Run){INT64_MAX, 0}
                : operand->period    ? (Run){operand->period, 1}
                                     : *operand->walk.runs;
    for (Index done = 0, phase = start % inner.size; done < count; phase = 0) {
        Index run = smaller(count - done, inner.size - phase);
        Index item = operand->period ? phase * inner.stride : offset_of(operand->walk, start + done);
        widen(operand->items, operand->type, item, inner.stride ? run : 1, to + done);
        if (!inner.stride) fill_floats(to + done, to[done], run);
        done += run;
    }
}

const float *evaluate_block(Evaluator *evaluator, Index start, Index count) {
    const Elementwise *elementwise = evaluator->elementwise;
    const Operand *operands = elementwise->operands;
    float **slots = evaluator->slots;
    Index inputs = elementwise->input_count, all = inputs + elementwise->output_count, size = elementwise->size;
    Index longest = smaller(BLOCK, size), latest = evaluator->latest;
    for (Index slot = 0; slot < all; slot++) {
        const Operand *operand = &operands[slot];
        Index period = operand->period;
        if (operand->type == FLOAT32 && period == size && (size > 1 || slot >= inputs))
            slots[slot] = (float *)operand->items + start;
        else if (slot >= inputs) continue;
        else if (!period || period > BLOCK) lay_out(operand, start, count, slots[slot]);
        else if (latest < 0 || (period > 1 && (start - latest) % period)) lay_out(operand, start, longest, slots[slot]);
    }
    if (latest < 0) run_setup(&elementwise->formula, slots, longest);
    evaluator->latest = start;
    run_block(&elementwise->formula, slots, count);
    for (Index slot = inputs; slot < all; slot++)
        if (operands[slot].type != FLOAT32)
            narrow(operands[slot].items, operands[slot].type, start, count, slots[slot]);
    return slots[inputs];
}

void evaluate_span(Evaluator *evaluator, Range elements) {
    Index block = block_length(evaluator->elementwise);
    for (Index start = elements.start; start < elements.stop; start += block)
        evaluate_block(evaluator, start, smaller(block, elements.stop - start));
}

typedef struct {
    const Elementwise *elementwise;
    Index block, tasks;
} Job;

static void compute_part(const void *argument, Index task, float *workspace) {
    const Job *job = argument;
    Evaluator evaluator = start_evaluating(job->elementwise, workspace);
    evaluate_span(&evaluator, part_of(up_to(job->elementwise->size), job->block, job->tasks, task));
}

EXPORTED void singa_elementwise(Context *context, const Elementwise *elementwise) {
    Index block = block_length(elementwise);
    Job job = {elementwise, block,
               task_count(context, evaluation_cycles(elementwise), divide_up(elementwise->size, block))};
    run_tasks(context, compute_part, &job, job.tasks, formula_floats(&elementwise->formula));
}
