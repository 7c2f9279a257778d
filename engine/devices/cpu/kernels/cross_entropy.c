/* The loss of each row of logits, and its gradient, which may take their place. */
#include "softmax.h"

typedef struct {
    const float *logits, *classes;
    float *gradient, *figures;
    Index rows, channels;
} CrossEntropy;

static void judge_rows(const void *arguments, Range rows, float *workspace) {
    const CrossEntropy job = *(const CrossEntropy *)arguments;
    for (Index row = rows.start; row < rows.stop; row++) {
        const float *logits = job.logits + row * job.channels;
        float *gradient = job.gradient ? job.gradient + row * job.channels : NULL, *figures = job.figures + 2 * row;
        if (!(job.classes[row] >= 0 && job.classes[row] < job.channels)) {
            if (gradient) fill_floats(gradient, 0, job.channels);
            figures[0] = figures[1] = 0;
            continue;
        }
        Index own = (Index)job.classes[row];
        float top = largest_of(logits, job.channels), behind = top - logits[own];
        float total = exponentiate(logits, job.channels, 1, top, gradient);
        figures[0] = logf(total) + behind;
        figures[1] = behind == 0;
        if (!gradient) continue;
        scale_floats(gradient, gradient, 1 / total, job.channels);
        gradient[own] -= 1;
    }
}

EXPORTED void singa_cross_entropy(Context *context, const CrossEntropy *job) {
    run_items(context, judge_rows, job, job->rows, 80. + 2 * job->channels, 0);
}
