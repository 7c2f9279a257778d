/* Chooses how to share a product among tasks. */
#include "product.h"

/* The longest task's arithmetic, its reading of both factors, and its partial result if the depth is cut. */
static double task_cycles(Grid sizes, Grid grid) {
    double rows = divide_up(sizes.rows, grid.rows), depth = divide_up(sizes.depth, grid.depth);
    double columns = length(part_of(up_to(sizes.columns), PANEL, grid.columns, 0));
    columns = larger(columns, divide_up(sizes.columns, grid.columns));
    return product_cycles(rows, columns, depth) + 0.5 * (rows + columns) * depth + (grid.depth > 1) * rows * columns;
}

Grid plan_grid(const Context *context, Grid sizes, Grid most, Index copies) {
    double cycles = copies * product_cycles(sizes.rows, round_up(sizes.columns, LANES), sizes.depth);
    Index wanted = divide_up(task_count(context, cycles, INT32_MAX), copies);
    Grid best = {1, 1, 1};
    double best_cycles = 1e300;
    for (Index depth = 1; depth <= smaller(wanted, most.depth); depth++) {
        for (Index columns = 1; columns <= smaller(wanted / depth, most.columns); columns++) {
            Grid grid = {smaller(wanted / (depth * columns), most.rows), columns, depth};
            Index tasks = copies * grid.rows * columns * depth;
            /* Threads end about half a task apart. */
            double estimate = (divide_up(tasks, context->threads) + 0.5) * task_cycles(sizes, grid);
            if (estimate < best_cycles) best = grid, best_cycles = estimate;
        }
    }
    return best;
}
