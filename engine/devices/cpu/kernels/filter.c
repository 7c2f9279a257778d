/* Work on whole filters that several convolution kernels need. */
#include "convolution.h"
#include "transpose.h"

Matrix transpose_filter(const Layer *layer, Matrix filter, Range inputs, Range columns, Range outputs, float *to) {
    Index height = length(outputs), width = length(columns);
    Pixel first = pixel_at(columns.start, INT32_MAX, length(inputs));
    for (Index output = 0; output < height; output += PANEL) {
        Panel panel = panel_at(&filter, outputs.start + output);
        Pixel place = first;
        for (Index column = 0; column < width; column += 4) {
            const float *rows[4];
            UNROLLED_FOR (int i = 0; i < 4; i++) {
                rows[i] = panel.data + (place.y * layer->inputs + inputs.start + place.x) * panel.step;
                if (column + i + 1 < width) place = next_pixel(place, INT32_MAX, length(inputs));
            }
            float *corner = to + column / PANEL * PANEL * height + output * PANEL + column % PANEL;
            transpose_four_rows(rows, smaller(PANEL, height - output), corner, PANEL);
        }
    }
    return packed(to, height, round_up(width, PANEL));
}

typedef struct {
    const float *partials;
    Index count, size, tasks;
    float *total;
} Partials;

static void add_part(const void *argument, Index task, float *workspace) {
    const Partials job = *(const Partials *)argument;
    Range part = part_of(up_to(job.size), LINE_FLOATS, job.tasks, task);
    for (Index at = part.start; at < part.stop; at += LANES) {
        Vector sum = splat(0);
        for (Index partial = 0; partial < job.count; partial++)
            sum += load_some(job.partials + partial * job.size + at, part.stop - at);
        store_some(job.total + at, sum, part.stop - at);
    }
}

void add_partials(Context *context, const float *partials, Index count, Index size, float *total) {
    Partials job = {partials, count, size, task_count(context, count * size / 2, divide_up(size, LINE_FLOATS)), total};
    run_tasks(context, add_part, &job, job.tasks, 0);
}
