/* Rows out of a table, and sums of rows into one. An index outside the table stands for no row. */
#include "elementwise.h"
#include "types.h"

typedef struct {
    const float *source;
    const void *indices;
    float *result;
    Index index_type, count, table_rows, width;
    /* Optional. It runs over the rows that got a sum, and the others are then left unwritten. */
    const Elementwise *update;
} Lookup;

INLINE Index row_at(const Lookup *lookup, Index at) {
    float index = lookup->index_type == FLOAT32 ? ((const float *)lookup->indices)[at]
                                                : (float)((const int32_t *)lookup->indices)[at];
    return index >= 0 && index < lookup->table_rows ? (Index)index : -1;
}

static void take_rows(const void *arguments, Range rows, float *workspace) {
    const Lookup *lookup = arguments;
    for (Index at = rows.start, width = lookup->width; at < rows.stop; at++) {
        Index row = row_at(lookup, at);
        if (row < 0) fill_floats(lookup->result + at * width, 0, width);
        else copy_floats(lookup->result + at * width, lookup->source + row * width, width);
    }
}

EXPORTED void singa_take(Context *context, const Lookup *lookup) {
    run_items(context, take_rows, lookup, lookup->count, 10. + lookup->width / 2, 0);
}

/* A task owns some of the table's rows and looks through all the indices, so each sum has one order. */
static void add_into_rows(const void *arguments, Range rows, float *workspace) {
    const Lookup *lookup = arguments;
    Index width = lookup->width;
    fill_floats(lookup->result + rows.start * width, 0, length(rows) * width);
    for (Index at = 0; at < lookup->count; at++) {
        Index row = row_at(lookup, at);
        if (rows.start <= row && row < rows.stop)
            add_floats(lookup->result + row * width, lookup->source + at * width, width);
    }
}

static void update_rows(const void *arguments, Range rows, float *workspace) {
    const Lookup *lookup = arguments;
    Index width = lookup->width;
    Evaluator evaluator = start_evaluating(lookup->update, workspace);
    bool *is_used = memset(workspace + formula_floats(&lookup->update->formula), 0, length(rows));
    for (Index at = 0; at < lookup->count; at++) {
        Index row = row_at(lookup, at);
        if (row < rows.start || row >= rows.stop) continue;
        if (!is_used[row - rows.start]) fill_floats(lookup->result + row * width, 0, width);
        is_used[row - rows.start] = true;
        add_floats(lookup->result + row * width, lookup->source + at * width, width);
    }
    for (Index row = rows.start; row < rows.stop; row++)
        if (is_used[row - rows.start]) evaluate_span(&evaluator, (Range){row * width, (row + 1) * width});
}

EXPORTED void singa_scatter_add(Context *context, const Lookup *lookup) {
    const Index rows = lookup->table_rows;
    double cycles = (double)(lookup->count + (lookup->update ? lookup->count : rows)) * lookup->width / 2;
    if (!lookup->update) run_items(context, add_into_rows, lookup, rows, cycles / rows, 0);
    else run_items(context, update_rows, lookup, rows, cycles / rows, formula_floats(&lookup->update->formula) + rows / 4 + 1);
}
