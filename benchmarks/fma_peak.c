/* Prints the GFLOP/s of multiply-adds that never leave the registers, on as many threads as the argument says. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Enough independent sums to keep every unit busy. */
enum { SUMS = 6 * TILE_VECTORS, ROUNDS = 20000000, TRIALS = 10 };

typedef float Vector __attribute__((vector_size(4 * LANES)));

static void *multiply_and_add(void *unused) {
    /* Volatile, so that the compiler can neither foresee the sums nor drop them. */
    volatile Vector hidden = {0};
    Vector first = hidden, second = hidden, sums[SUMS];
    for (int at = 0; at < SUMS; at++) sums[at] = hidden;
    for (int round = 0; round < ROUNDS; round++)
        _Pragma("GCC unroll 24") for (int at = 0; at < SUMS; at++) sums[at] = sums[at] * first + second;
    for (int at = 0; at < SUMS; at++) hidden = sums[at];
    return unused;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
    int threads = count > 1 ? atoi(arguments[1]) : 1;
    pthread_t handles[threads];
    double best = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double started = seconds();
        for (int at = 0; at < threads; at++) pthread_create(&handles[at], NULL, multiply_and_add, NULL);
        for (int at = 0; at < threads; at++) pthread_join(handles[at], NULL);
        double rate = 2e-9 * LANES * SUMS * ROUNDS * threads / (seconds() - started);
        best = rate > best ? rate : best;
    }
    printf("%.1f\n", best);
}
