/* A formula over tensors, evaluated a block at a time. Reductions and products take blocks as they need them. */
#pragma once

#include "formula.h"
#include "walk.h"

/* Element i is item i mod `period`; or, where that is 0, the item that `walk` finds. */
typedef struct {
    void *items;
    Index type, period;
    Walk walk;
} Operand;

typedef struct {
    Formula formula;
    Index size, channels, input_count, output_count;
    /* The inputs, and then the outputs. A result without an output stays in its slot. */
    const Operand *operands;
} Elementwise;

typedef struct {
    const Elementwise *elementwise;
    float **slots;
    /* Where the latest block started, or -1. */
    Index latest;
} Evaluator;

INLINE Evaluator start_evaluating(const Elementwise *elementwise, float *workspace) {
    return (Evaluator){elementwise, make_slots(&elementwise->formula, workspace), -1};
}

/* When a block holds whole rows, vectors that repeat along the rows are laid out only once. */
INLINE Index block_length(const Elementwise *elementwise) {
    return elementwise->channels <= BLOCK ? BLOCK / elementwise->channels * elementwise->channels : BLOCK;
}

INLINE double evaluation_cycles(const Elementwise *elementwise) {
    Index traffic = 2 * (elementwise->input_count + elementwise->output_count);
    return (double)elementwise->size / LANES * (elementwise->formula.cycles + traffic);
}

/* Up to BLOCK elements. Returns those of the first result. */
const float *evaluate_block(Evaluator *evaluator, Index start, Index count);

void evaluate_span(Evaluator *evaluator, Range elements);
