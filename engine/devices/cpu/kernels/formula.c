#include "formula.h"

#include "maths.h"

/* In the order of FUNCTIONS in formulas.py. */
enum {
    CONSTANT,
    COPY,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    MAXIMUM,
    MINIMUM,
    GREATER,
    WHERE,
    ABSOLUTE,
    SQRT,
    EXP,
    EXPM1,
    LOG,
    LOG1P,
    TANH,
    SIGMOID,
    ERF,
    EQUAL,
    POWER,
    SIN,
    COS,
    ATAN,
    FLOOR,
    MULTIPLY_ADD,
    MULTIPLY_SUBTRACT,
    WHERE_GREATER,
    GELU,
    GELU_GRADIENT,
};

INLINE Vector evaluate(const int function, Vector a, Vector b, Vector c) {
    switch (function) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MAXIMUM: return maximum(a, b);
    case MINIMUM: return minimum(a, b);
    case GREATER: return only(a > b, splat(1));
    case WHERE: return choose(a != 0, b, c);
    case ABSOLUTE: return absolute(a);
    case SQRT: return square_root(a);
    case EXP: return exponential(a);
    case EXPM1: return exponential_minus_one(a);
    case LOG: return logarithm(a);
    case LOG1P: return logarithm_of_one_plus(a);
    case TANH: return hyperbolic_tangent(a);
    case SIGMOID: return sigmoid(a);
    case ERF: return error_function(a);
    case EQUAL: return only(a == b, splat(1));
    case POWER: return to_the_power(a, b);
    case SIN: return sine(a, 0);
    case COS: return sine(a, 1);
    case ATAN: return arctangent(a);
    case FLOOR: return rounded_down(a);
    case MULTIPLY_ADD: return a * b + c;
    case MULTIPLY_SUBTRACT: return c - a * b;
    case WHERE_GREATER: return only(a > b, c);
    case GELU: return gelu(a);
    case GELU_GRADIENT: return b * gelu_slope(a);
    default: return a;
    }
}

/* `function` is a constant at each call, so the loop holds only its own case, and only the loads that it needs. */
INLINE void sweep(const int function, const Instruction *instruction, float *const *slots, Index count) {
    const float *a = slots[instruction->arguments[0]], *b = slots[instruction->arguments[1]];
    const float *c = slots[instruction->arguments[2]];
    float *result = slots[instruction->result];
    Index at = 0;
#pragma GCC unroll 2
    for (; at + LANES <= count; at += LANES)
        store(result + at, evaluate(function, load(a + at), load(b + at), load(c + at)));
    Index rest = count - at;
    if (rest)
        store_some(result + at,
                   evaluate(function, load_some(a + at, rest), load_some(b + at, rest), load_some(c + at, rest)), rest);
}

static void execute(const Instruction *instruction, float *const *slots, Index count) {
    switch (instruction->function) {
    case CONSTANT: fill_floats(slots[instruction->result], (float)instruction->constant, count); break;
    case COPY: sweep(COPY, instruction, slots, count); break;
    case ADD: sweep(ADD, instruction, slots, count); break;
    case SUBTRACT: sweep(SUBTRACT, instruction, slots, count); break;
    case MULTIPLY: sweep(MULTIPLY, instruction, slots, count); break;
    case DIVIDE: sweep(DIVIDE, instruction, slots, count); break;
    case MAXIMUM: sweep(MAXIMUM, instruction, slots, count); break;
    case MINIMUM: sweep(MINIMUM, instruction, slots, count); break;
    case GREATER: sweep(GREATER, instruction, slots, count); break;
    case WHERE: sweep(WHERE, instruction, slots, count); break;
    case ABSOLUTE: sweep(ABSOLUTE, instruction, slots, count); break;
    case SQRT: sweep(SQRT, instruction, slots, count); break;
    case EXP: sweep(EXP, instruction, slots, count); break;
    case EXPM1: sweep(EXPM1, instruction, slots, count); break;
    case LOG: sweep(LOG, instruction, slots, count); break;
    case LOG1P: sweep(LOG1P, instruction, slots, count); break;
    case TANH: sweep(TANH, instruction, slots, count); break;
    case SIGMOID: sweep(SIGMOID, instruction, slots, count); break;
    case ERF: sweep(ERF, instruction, slots, count); break;
    case EQUAL: sweep(EQUAL, instruction, slots, count); break;
    case POWER: sweep(POWER, instruction, slots, count); break;
    case SIN: sweep(SIN, instruction, slots, count); break;
    case COS: sweep(COS, instruction, slots, count); break;
    case ATAN: sweep(ATAN, instruction, slots, count); break;
    case FLOOR: sweep(FLOOR, instruction, slots, count); break;
    case MULTIPLY_ADD: sweep(MULTIPLY_ADD, instruction, slots, count); break;
    case MULTIPLY_SUBTRACT: sweep(MULTIPLY_SUBTRACT, instruction, slots, count); break;
    case WHERE_GREATER: sweep(WHERE_GREATER, instruction, slots, count); break;
    case GELU: sweep(GELU, instruction, slots, count); break;
    case GELU_GRADIENT: sweep(GELU_GRADIENT, instruction, slots, count); break;
    }
}

float **make_slots(const Formula *formula, float *workspace) {
    float **slots = (float **)(workspace + formula->slot_count * BLOCK);
    for (Index slot = 0; slot < formula->slot_count; slot++) slots[slot] = workspace + slot * BLOCK;
    return slots;
}

void run_setup(const Formula *formula, float *const *slots, Index count) {
    for (Index at = 0; at < formula->setup_count; at++) execute(&formula->instructions[at], slots, count);
}

void run_block(const Formula *formula, float *const *slots, Index count) {
    for (Index at = formula->setup_count; at < formula->instruction_count; at++)
        execute(&formula->instructions[at], slots, count);
}

void apply_in_place(const Formula *formula, float **slots, float *values, Index count) {
    for (Index at = 0; at < count; at += BLOCK) {
        slots[0] = slots[1] = values + at;
        run_block(formula, slots, smaller(BLOCK, count - at));
    }
}
