/* The functions that library.py calls. It finds kernels by their names. */
#pragma once

#include "kernel.h"

typedef void Kernel(Context *context, const void *arguments);

typedef struct {
    Kernel *kernel;
    const void *arguments;
    char *scratch;
} Launch;

EXPORTED Index singa_panel_width(void);

/* Whether the processor and the system can run the build of that name. */
EXPORTED bool singa_can_run(const char *variant);

EXPORTED Index singa_scratch_bytes(Kernel *kernel, const void *arguments, Index threads);

/* Runs launches in order. Returns what stopped them, or NULL. */
EXPORTED const char *singa_run(const Launch *launches, Index count, Index threads);
