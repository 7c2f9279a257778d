/* Runs kernels for other_builds.py, in a process of their own, with each tensor in an allocation of exactly its size.
 *
 * A request is the kernel's name, the thread count, the tensors, the argument words, and for each word what it is
 * an offset into: 0 for nothing, 1 for the words themselves, 2 + i for tensor i. The reply is the tensors.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "library.h"

/* Numbers and arrays arrive alike: a length in bytes, and then the bytes. */
static void *receive(Index *bytes) {
    if (fread(bytes, sizeof *bytes, 1, stdin) != 1) exit(0);
    void *data = malloc(*bytes);
    if (fread(data, 1, *bytes, stdin) != (size_t)*bytes) exit(1);
    return data;
}

static void serve(void) {
    Index bytes, word_bytes;
    char *name = receive(&bytes);
    Index *counts = receive(&bytes), threads = counts[0], tensor_count = counts[1], sizes[tensor_count];
    char *tensors[tensor_count];
    for (Index at = 0; at < tensor_count; at++) tensors[at] = receive(&sizes[at]);
    Index *words = receive(&word_bytes), *bases = receive(&bytes);
    for (Index at = 0; at < word_bytes / 8; at++)
        if (bases[at]) words[at] += (Index)(bases[at] == 1 ? (char *)words : tensors[bases[at] - 2]);

    Launch launch = {(Kernel *)dlsym(RTLD_DEFAULT, name), words, NULL};
    Index scratch_bytes = singa_scratch_bytes(launch.kernel, words, threads);
    launch.scratch = memset(malloc(scratch_bytes), 0xFF, scratch_bytes);
    if (singa_run(&launch, 1, threads)) exit(1);

    for (Index at = 0; at < tensor_count; at++) {
        fwrite(tensors[at], 1, sizes[at], stdout);
        free(tensors[at]);
    }
    fflush(stdout);
    free(launch.scratch), free(bases), free(words), free(counts), free(name);
}

int main(void) {
    for (;;) serve();
}
