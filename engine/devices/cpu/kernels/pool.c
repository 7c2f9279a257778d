/* Each thread starts on its own run of tasks, which keeps the same data in the same core from kernel to kernel, and
 * then helps with the others' runs. The caller waits for tasks, never for threads, so a thread that has lost its
 * core holds nobody up unless it is in the middle of one. */
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "denormals.h"

enum { MOST_THREADS = 1024 };

/* Long enough to span the gap between two steps, since waking a thread takes longer than a small kernel. */
enum { SPIN_NANOSECONDS = 200000, SPINS_BETWEEN_CLOCKS = 64 };

/* A number that threads can wait on. */
typedef struct {
    _Alignas(128) _Atomic Index number;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Signal;

typedef struct Pool Pool;

typedef struct {
    /* The next task in the low half, and the end of the run in the high half. */
    _Alignas(128) _Atomic uint64_t run;
    Pool *pool;
} Member;

struct Pool {
    Signal started, finished;
    _Alignas(128) _Atomic Index unfinished;
    Work *work;
    const void *job;
    Index threads;
    Member members[];
};

static Pool *pools_by_size[MOST_THREADS + 1];
static atomic_flag in_use = ATOMIC_FLAG_INIT;

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void relax(void) {
#if defined(__SSE2__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* A `polite` thread offers its core to others while it spins. */
static bool spin_until_past(Signal *signal, Index seen, bool polite) {
    for (int64_t deadline = 0;;) {
        for (int spin = 0; spin < SPINS_BETWEEN_CLOCKS; spin++) {
            if (signal->number != seen) return true;
            relax();
        }
        int64_t now = nanoseconds();
        if (!deadline) deadline = now + SPIN_NANOSECONDS;
        if (now > deadline) return false;
        if (polite && deadline - now < SPIN_NANOSECONDS * 9 / 10) sched_yield();
    }
}

static void wait_until_past(Signal *signal, Index seen, bool polite) {
    if (spin_until_past(signal, seen, polite)) return;
    pthread_mutex_lock(&signal->lock);
    signal->sleepers++;
    while (signal->number == seen) pthread_cond_wait(&signal->changed, &signal->lock);
    signal->sleepers--;
    pthread_mutex_unlock(&signal->lock);
}

static void advance(Signal *signal) {
    signal->number++;
    if (!signal->sleepers) return;
    /* Once the lock has been free, a sleeper is either waiting or sure to see the new number. */
    pthread_mutex_lock(&signal->lock);
    pthread_mutex_unlock(&signal->lock);
    pthread_cond_broadcast(&signal->changed);
}

/* Returns -1 when the run is used up. */
static Index claim(Member *member) {
    uint64_t run = member->run;
    while ((uint32_t)run < run >> 32)
        if (atomic_compare_exchange_weak(&member->run, &run, run + 1)) return (uint32_t)run;
    return -1;
}

/* The job is read only after a task is claimed, when it cannot change any more. */
static void take_part(Pool *pool, Index thread) {
    for (Index turn = 0; turn < pool->threads; turn++) {
        Member *owner = &pool->members[(thread + turn) % pool->threads];
        Index done = 0;
        for (Index task; (task = claim(owner)) >= 0; done++) pool->work(pool->job, task, thread);
        if (done && atomic_fetch_sub(&pool->unfinished, done) == done) advance(&pool->finished);
    }
}

static void *serve(void *argument) {
    Member *member = argument;
    Pool *pool = member->pool;
    set_float_mode(float_mode() | FLUSH_DENORMALS);
    for (;;) {
        Index seen = pool->started.number;
        take_part(pool, member - pool->members);
        wait_until_past(&pool->started, seen, true);
    }
    return NULL;
}

/* Where a thread cannot be made, the others do its share. Signals are left to the interpreter's threads. */
static void start_threads(Pool *pool) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (Index thread = 1; thread < pool->threads; thread++) {
        pthread_t handle;
        pool->members[thread].pool = pool;
        if (pthread_create(&handle, NULL, serve, &pool->members[thread]) == 0) pthread_detach(handle);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void start_signal(Signal *signal) {
    pthread_mutex_init(&signal->lock, NULL);
    pthread_cond_init(&signal->changed, NULL);
}

static Pool *new_pool(Index threads) {
    size_t bytes = sizeof(Pool) + threads * sizeof(Member);
    void *memory;
    if (posix_memalign(&memory, _Alignof(Pool), bytes)) return NULL;
    Pool *pool = memset(memory, 0, bytes);
    pool->threads = threads;
    start_signal(&pool->started);
    start_signal(&pool->finished);
    start_threads(pool);
    return pool;
}

/* A forked child has none of the threads, and makes its own. */
static void forget_pools(void) {
    memset(pools_by_size, 0, sizeof pools_by_size);
    atomic_flag_clear(&in_use);
}

__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, forget_pools); }

static void run_on(Pool *pool, Work *work, const void *job, Index tasks) {
    Index seen = pool->finished.number, owners = tasks < pool->threads ? tasks : pool->threads;
    pool->work = work;
    pool->job = job;
    atomic_store_explicit(&pool->unfinished, tasks, memory_order_relaxed);
    for (Index owner = 0; owner < owners; owner++) {
        uint64_t first = tasks * owner / owners, end = tasks * (owner + 1) / owners;
        atomic_store_explicit(&pool->members[owner].run, end << 32 | first, memory_order_release);
    }
    advance(&pool->started);
    take_part(pool, 0);
    wait_until_past(&pool->finished, seen, false);
}

void share_out(Index threads, Work *work, const void *job, Index tasks) {
    Pool *pool = NULL;
    if (threads > MOST_THREADS) threads = MOST_THREADS;
    /* A caller that finds the pools busy with another's tasks works alone. */
    if (threads > 1 && tasks > 1 && !atomic_flag_test_and_set(&in_use)) {
        if (!pools_by_size[threads]) pools_by_size[threads] = new_pool(threads);
        pool = pools_by_size[threads];
        if (pool) run_on(pool, work, job, tasks);
        atomic_flag_clear(&in_use);
    }
    if (!pool)
        for (Index task = 0; task < tasks; task++) work(job, task, 0);
}
