/* Runs an element-wise formula, compiled by formulas.py, one instruction at a time over blocks that fit the
 * first-level cache. */
#pragma once

#include "kernel.h"

enum { BLOCK = 256 };

/* Instructions read and write slots, each a block of floats. */
typedef struct {
    Index function, result, arguments[3];
    double constant;
} Instruction;

typedef struct {
    /* The first slots are the inputs, and then the outputs. */
    Index slot_count;
    /* The first `setup_count` instructions give the same result for every block. */
    Index setup_count, instruction_count;
    const Instruction *instructions;
    /* A rough cost for each vector. */
    Index cycles;
} Formula;

INLINE Index formula_floats(const Formula *formula) {
    return formula->slot_count * BLOCK + round_up(formula->slot_count * sizeof(float *) / sizeof(float), LINE_FLOATS);
}

/* Gives each slot a block of the workspace. The caller may point inputs and outputs elsewhere. */
float **make_slots(const Formula *formula, float *workspace);

void run_setup(const Formula *formula, float *const *slots, Index count);
void run_block(const Formula *formula, float *const *slots, Index count);

/* For a formula of one input and one output, after its setup for a whole block. */
void apply_in_place(const Formula *formula, float **slots, float *values, Index count);
