// Stands in for the CUDA calls of an export (link with --wrap), and prints each as a JSON list.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>

extern "C" {
const int *argument_counts;  // of each launch to come
}

template <class T> static void print(const T *values, int count) {
  printf(",[");
  for (int at = 0; at < count; ++at) printf(at ? ",%lld" : "%lld", (long long)values[at]);
  printf("]");
}

static CUresult tiled(CUtensorMap *map, int type, int rank, size_t address, const cuuint64_t *sizes,
                      const cuuint64_t *strides, const cuuint32_t *box, const cuuint32_t *steps, int,
                      int swizzle, int, int) {
  printf("[\"map\",%zu,%d,%d", address, 1 << type, swizzle ? 16 << swizzle : 0);
  print(sizes, rank), print(strides, rank - 1), print(box, rank), print(steps, rank), puts(",[],[]]");
  map->opaque[0] = address + 1;
  return (size_t)map % 64 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static CUresult im2col(CUtensorMap *map, int type, int rank, size_t address, const cuuint64_t *sizes,
                       const cuuint64_t *strides, const int *lower, const int *upper, int channels, int pixels,
                       const cuuint32_t *steps, int, int swizzle, int, int) {
  const int box[] = {channels, pixels};
  printf("[\"map\",%zu,%d,%d", address, 1 << type, swizzle ? 16 << swizzle : 0);
  print(sizes, rank), print(strides, rank - 1), print(box, 2), print(steps, rank);
  print(lower, rank - 2), print(upper, rank - 2), puts("]");
  map->opaque[0] = address + 1;
  return (size_t)map % 64 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

#define CALL(name, parameters, ...) extern "C" int __wrap_##name parameters { __VA_ARGS__; return 0; }

static size_t allocations = 0;

CALL(cudaGetDevice, (int *gpu), *gpu = 0)
CALL(cudaSetDevice, (int), )
CALL(cudaDeviceSynchronize, (), )
CALL(cudaMemcpyFromSymbol, (int *is_built), *is_built = 1)
CALL(cudaGetDriverEntryPoint, (const char *name, void **function),
     *function = strstr(name, "Tiled") ? (void *)tiled : (void *)im2col)
CALL(cudaGetDriverEntryPointByVersion, (const char *name, void **function),
     __wrap_cudaGetDriverEntryPoint(name, function))
CALL(cudaFuncSetAttribute, (void *, int attribute, int value), printf("[\"attribute\",%d,%d]\n", attribute, value))
CALL(cudaMalloc, (size_t *address, size_t bytes), *address = ++allocations << 40,
     printf("[\"allocate\",%zu,%zu]\n", *address, bytes))
CALL(cudaMemset, (size_t address, int byte, size_t bytes), printf("[\"fill\",%zu,%d,%zu]\n", address, byte, bytes))
CALL(cudaFree, (size_t address), printf("[\"free\",%zu]\n", address))
CALL(cudaLaunchKernelExC, (const cudaLaunchConfig_t *launch, void *, size_t **arguments), {
  size_t words[32];
  const int count = *argument_counts++;
  for (int at = 0; at < count; ++at) words[at] = *arguments[at];
  printf("[\"launch\",%u,%u,%u,%zu,%zu", launch->gridDim.x, launch->blockDim.x,
         launch->numAttrs ? launch->attrs[0].val.clusterDim.x : 1, launch->dynamicSmemBytes, (size_t)launch->stream);
  print(words, count), puts("]");
})
