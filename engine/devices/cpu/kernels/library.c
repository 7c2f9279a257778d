#include "library.h"

#include "denormals.h"
#include "product.h"

Index singa_panel_width(void) { return PANEL; }

bool singa_can_run(const char *variant) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (!strcmp(variant, "avx2")) return avx2;
    if (!strcmp(variant, "avx512"))
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#endif
    return !strcmp(variant, "baseline") || !strcmp(variant, "neon");
}

Index singa_scratch_bytes(Kernel *kernel, const void *arguments, Index threads) {
    Context context = {.threads = threads, .dry = true};
    kernel(&context, arguments);
    return context.most_bytes;
}

const char *singa_run(const Launch *launches, Index count, Index threads) {
    const char *failure = NULL;
    uint64_t mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    for (const Launch *launch = launches; launch < launches + count && !failure; launch++) {
        Context context = {.threads = threads, .scratch = launch->scratch};
        launch->kernel(&context, launch->arguments);
        failure = context.failure;
    }
    set_float_mode(mode);
    return failure;
}
