"""The device functions that every reference program starts with.

They use bit arithmetic alone, so they need no header and are the same on every architecture.
"""

PRELUDE = r"""
#define HELPER static __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define THREAD ((long long)blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS ((long long)gridDim.x * blockDim.x)

HELPER double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
HELPER double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

template <class T> HELPER T floormod(T a, T b) {
  if (b == 0) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> HELPER T floordiv(T a, T b) { return b == 0 ? 0 : (a - floormod(a, b)) / b; }

HELPER long long wrap(long long x, long long lowest, long long highest) {
  return ((x - lowest) & (highest - lowest)) + lowest;
}

// This rounds to the nearest float of a narrower format. Past its largest, the result is `overflow`.
HELPER double round_to(double x, int mantissa_bits, int lowest_exponent, double largest, double overflow) {
  const int exponent = (int)(__double_as_longlong(x) >> 52 & 0x7ff) - 1023;
  const int place = (exponent > lowest_exponent ? exponent : lowest_exponent) - mantissa_bits;
  const double rounded = ldexp(rint(ldexp(x, -place)), place);
  return fabs(rounded) > largest ? copysign(overflow, x) : rounded;
}

// Every term of a tf32 sum needs this twice, and `round_to` would take most of the reference's time.
HELPER float nearest_tf32(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? x : __uint_as_float((bits + 0xfffu + (bits >> 13 & 1)) & 0xffffe000u);
}

// Magnitudes from `first_special` on are infinity, if the format has one, and then NaN.
template <int EXPONENT, int MANTISSA> HELPER float decode(unsigned bits, unsigned first_special) {
  const unsigned bias = (1u << (EXPONENT - 1)) - 1;
  const unsigned magnitude = bits & ((1u << (EXPONENT + MANTISSA)) - 1);
  unsigned wide = (magnitude << (23 - MANTISSA)) + ((127 - bias) << 23);
  if (magnitude < (1u << MANTISSA))
    wide = __float_as_uint((float)magnitude * __uint_as_float((128 - bias - MANTISSA) << 23));
  if (magnitude >= first_special) wide |= 0x7f800000u;
  return __uint_as_float(wide | (bits >> (EXPONENT + MANTISSA) << 31));
}

// `x` must be a finite value that the format holds exactly.
template <int EXPONENT, int MANTISSA> HELPER unsigned encode(float x) {
  const int bias = (1 << (EXPONENT - 1)) - 1;
  const unsigned wide = __float_as_uint(x) & 0x7fffffffu;
  const unsigned magnitude = (int)(wide >> 23) > 127 - bias
      ? (wide - ((127u - bias) << 23)) >> (23 - MANTISSA)
      : (unsigned)ldexp(fabs((double)x), bias + MANTISSA - 1);
  return magnitude | (__float_as_uint(x) >> 31 << (EXPONENT + MANTISSA));
}

#define READ(name, result) template <class I> HELPER result read_##name(const void* data, I at)
READ(fp16, float) { return decode<5, 10>(((const unsigned short*)data)[at], 0x7c00); }
READ(bf16, float) { return __uint_as_float((unsigned)((const unsigned short*)data)[at] << 16); }
READ(fp8, float) { return decode<4, 3>(((const unsigned char*)data)[at], 0x7f); }
READ(e5m2, float) { return decode<5, 2>(((const unsigned char*)data)[at], 0x7c); }
READ(fp32, float) { return ((const float*)data)[at]; }
READ(fp64, double) { return ((const double*)data)[at]; }
READ(int32, int) { return ((const int*)data)[at]; }
READ(int8, int) { return ((const signed char*)data)[at]; }
READ(uint8, int) { return ((const unsigned char*)data)[at]; }
READ(int4, int) { return ((((const unsigned char*)data)[at >> 1] >> (at & 1) * 4 & 15) ^ 8) - 8; }
READ(bin1, int) { return ((const unsigned char*)data)[at >> 3] >> (at & 7) & 1; }

// Each group's first lane gets the group's total.
template <int LANES, class T> HELPER T across_lanes(T x) {
  for (int distance = LANES / 2; distance > 0; distance /= 2) x += __shfl_down_sync(0xffffffffu, x, distance);
  return x;
}

template <int LANES> HELPER double largest_of_lanes(double x) {
  for (int distance = LANES / 2; distance > 0; distance /= 2) {
    const double other = __shfl_down_sync(0xffffffffu, x, distance);
    if (other > x) x = other;
  }
  return x;
}

// The finaliser of SplitMix64.
HELPER unsigned long long mix(unsigned long long x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
  return x ^ x >> 31;
}

HELPER unsigned long long random_bits(unsigned long long seed, int stream, long long at) {
  const unsigned long long golden = 0x9e3779b97f4a7c15ULL;
  return mix(mix(mix(seed) + (stream + 1) * golden) + (unsigned long long)at * golden);
}

// Box and Muller's method.
HELPER double normal(unsigned long long bits) {
  const double radius = ((double)(bits >> 32) + 0.5) / 4294967296.0;
  const double turn = (double)(bits & 0xffffffffULL) / 4294967296.0;
  return sqrt(-2.0 * log(radius)) * cos(6.283185307179586 * turn);
}
"""
