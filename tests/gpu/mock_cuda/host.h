// Enough of CUDA C++ to run a kernel on the host. A group's threads are coroutines that take turns at barriers.
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx, gridDim;

#define FOUR(element, type) \
  struct alignas(16) element##4 { type x, y, z, w; }; \
  static element##4 make_##element##4(type x, type y, type z, type w) { return {x, y, z, w}; }
FOUR(uint, unsigned) FOUR(int, int) FOUR(float, float)

#define MATHS(name) \
  static float name(float a) { return __builtin_##name##f(a); } \
  static float name##f(float a) { return __builtin_##name##f(a); }
MATHS(fabs) MATHS(sqrt) MATHS(exp) MATHS(expm1) MATHS(log) MATHS(log1p) MATHS(tanh) MATHS(erf)
MATHS(sin) MATHS(cos) MATHS(atan) MATHS(floor)
static float powf(float a, float b) { return __builtin_powf(a, b); }
static float rsqrtf(float a) { return 1 / sqrt(a); }
static float rsqrt(float a) { return 1 / sqrt(a); }
static float fmax(float a, float b) { return __builtin_fmaxf(a, b); }
static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
static unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }

static ucontext_t scheduler, coroutines[256];
static bool finished[256];
static void __syncthreads() { swapcontext(&coroutines[threadIdx.x], &scheduler); }

// Each argument has 8 bytes. Braces make them be taken in order.
struct Call { template <class... A> Call(void (*kernel)(A...), A... arguments) { kernel(arguments...); } };
template <class A> static A next_argument(const char*& slot) { A a; __builtin_memcpy(&a, slot, sizeof a); slot += 8; return a; }
template <class... A> static void call(void (*kernel)(A...), const char* slot) { Call{kernel, next_argument<A>(slot)...}; }

// NumPy's letters for the parameters' types.
static constexpr char letter(const void*) { return 'L'; }
static constexpr char letter(int) { return 'i'; }
static constexpr char letter(unsigned) { return 'I'; }
static constexpr char letter(float) { return 'f'; }
template <class... A> static const char* letters(void (*)(A...)) { static const char all[] = {letter(A())..., 0}; return all; }

static const char* slots;
static void run_thread();

// Groups and threads run last to first, an order that no kernel may mind.
static void run_groups(int groups, bool has_barriers) {
  static char stacks[256][32768];
  gridDim.x = groups;
  for (blockIdx.x = groups; blockIdx.x--;) {
    for (threadIdx.x = 256; threadIdx.x--;) {
      if (!has_barriers) { run_thread(); continue; }
      ucontext_t* coroutine = &coroutines[threadIdx.x];
      getcontext(coroutine);
      coroutine->uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
      coroutine->uc_link = &scheduler;
      makecontext(coroutine, run_thread, 0);
      finished[threadIdx.x] = false;
    }
    while (has_barriers && !finished[0]) {
      for (threadIdx.x = 256; threadIdx.x--;) swapcontext(&scheduler, &coroutines[threadIdx.x]);
      for (bool done : finished) if (done != finished[0]) __builtin_trap();  // Some threads missed a barrier.
    }
  }
}

#define EXPORT(kernel, has_barriers) \
  static void run_thread() { call(kernel, slots); finished[threadIdx.x] = true; } \
  extern "C" void launch(int groups, const char* arguments) { slots = arguments; run_groups(groups, has_barriers); } \
  extern "C" const char* signature() { return letters(kernel); }
