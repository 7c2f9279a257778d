/* Rows out of a table, and sums of rows into one. An index outside the table stands for no row. */
#include "kernel.h"
#include "types.h"

typedef struct {
    const float *source;
    const void *indices;
    float *result;
    Index index_type, count, table_rows, width;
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

EXPORTED void singa_scatter_add(Context *context, const Lookup *lookup) {
    double cycles = (double)(lookup->count + lookup->table_rows) * lookup->width / 2;
    run_items(context, add_into_rows, lookup, lookup->table_rows, cycles / lookup->table_rows, 0);
}
