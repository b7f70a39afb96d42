// Just enough of CUDA to run a reference program on the CPU, one thread at a time.
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)

extern "C" {
double exp(double), log(double), sqrt(double), tanh(double), erf(double), cos(double), fabs(double);
double rint(double), ldexp(double, int), copysign(double, double);
}

static struct { unsigned x; } threadIdx, blockIdx, gridDim, blockDim = {256};

template <class To, class From> static To reinterpret(From from) {
  To to = 0;
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}
#define __uint_as_float reinterpret<float, unsigned>
#define __float_as_uint reinterpret<unsigned, float>
#define __longlong_as_double reinterpret<double, long long>
#define __double_as_longlong reinterpret<long long, double>

static void atomicAdd(unsigned long long* at, unsigned long long value) { *at += value; }
static void atomicMin(unsigned long long* at, unsigned long long value) { if (value < *at) *at = value; }

// Lanes run from the last to the first, so what a lane shuffles down has already been offered.
static const int MOST_SHUFFLES = 1 << 14;
static unsigned long long offered[32][MOST_SHUFFLES];
static int shuffles[32];

template <class T> static T __shfl_down_sync(unsigned, T value, int distance) {
  const int lane = threadIdx.x % 32, turn = shuffles[lane]++;
  if (turn >= MOST_SHUFFLES) __builtin_trap();
  offered[lane][turn] = reinterpret<unsigned long long>(value);
  return lane + distance < 32 ? reinterpret<T>(offered[lane + distance][turn]) : value;
}

extern "C" void enter_thread(unsigned blocks, unsigned block, unsigned thread) {
  gridDim.x = blocks, blockIdx.x = block, threadIdx.x = thread;
  shuffles[thread % 32] = 0;
}

// A shuffle that only some lanes of a warp reach is undefined on a GPU.
extern "C" int warp_kept_together() {
  for (int lane = 1; lane < 32; ++lane)
    if (shuffles[lane] != shuffles[0]) return 0;
  return 1;
}
