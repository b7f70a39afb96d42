"""The C and C++ of an export, as `string.Template`s."""

MARK = "/* Written by amos export"

HEADER = (
    MARK
    + """: $workload, for $arch.
 * Build it with: nvcc $nvcc_flag -c $name.cu
 */
#ifndef ${NAME}_AMOS_H
#define ${NAME}_AMOS_H

/* Each tensor is row-major in device memory, and starts on a multiple of $alignment bytes. */
$sizes

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st; /* what a cudaStream_t points to */

/* Holds the scratch memory of one stream on one GPU. */
typedef struct ${name}_context ${name}_context;

/* Each function that returns an int gives 0, or else a cudaError_t. */

/* For the current GPU. It waits for the GPU, so call it outside any graph capture. */
int ${name}_create(${name}_context **context);

/* Puts the kernels on the stream and returns at once. It may be captured in a CUDA graph.
 * The output must not overlap an input. Runs that share a context must not overlap in time. */
int ${name}_run(${name}_context *context, $parameters, struct CUstream_st *stream);

void ${name}_destroy(${name}_context *context);

const char *${name}_error_text(int status);

#ifdef __cplusplus
}
#endif
#endif
"""
)

SOURCE = (
    MARK
    + """: $workload, for $arch. */
#include "$name.h"

#include <cuda.h>
#include <cuda_runtime.h>
#include <stdlib.h>

#if !defined(__CUDA_ARCH__) || $suits
#define AMOS_SUITS 1
#else
#define AMOS_SUITS 0
#endif

#pragma nv_diag_suppress 177, 550  // generated code has variables that it never reads

namespace ${name}_device {

typedef long long int64_t;
typedef unsigned long long uint64_t;

// The GPU runs whichever build the driver chose for it, and this says whether that has the kernels.
__device__ int is_built = AMOS_SUITS;

$device_code

}  // namespace ${name}_device

#define AMOS_TRY(call) \\
  if (cudaError_t status = (call)) return status

struct ${name}_context {
  int gpu;
  void *scratch[$scratch_count];
  void *encode_tiled, *encode_im2col;
};

namespace {

typedef ${name}_context Context;

constexpr int architectures[] = {__CUDA_ARCH_LIST__};  // in ascending order
static_assert(architectures[sizeof architectures / sizeof(int) - 1] >= $arch_number,
              "this kernel is for $arch: give nvcc $nvcc_flag");
$encoders
cudaError_t set_up(Context *context) {
  AMOS_TRY(cudaGetDevice(&context->gpu));
  int is_built = 0;
  AMOS_TRY(cudaMemcpyFromSymbol(&is_built, ${name}_device::is_built, sizeof is_built));
  if (!is_built) return cudaErrorNoKernelImageForDevice;
$set_up  return cudaDeviceSynchronize();  // the zeros must be there before any stream runs
}

// The last tensor is the output.
cudaError_t check(const Context *context, void *const *tensors) {
  const unsigned long long bytes[] = $tensor_bytes;
  const int last = $tensor_count - 1;
  const size_t output = (size_t)tensors[last];
  for (int at = 0; at <= last; ++at) {
    const size_t address = (size_t)tensors[at];
    if (!address || address % $alignment) return cudaErrorInvalidValue;
    if (at < last && address < output + bytes[last] && output < address + bytes[at]) return cudaErrorInvalidValue;
  }
  int gpu;
  AMOS_TRY(cudaGetDevice(&gpu));
  return gpu == context->gpu ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t launch(const void *kernel, unsigned blocks, unsigned threads, unsigned cluster_blocks,
                   size_t shared_bytes, void **arguments, cudaStream_t stream) {
  cudaLaunchAttribute cluster = {};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {cluster_blocks, 1, 1};
  const cudaLaunchConfig_t configuration = {
      dim3(blocks), dim3(threads), shared_bytes, stream, &cluster, cluster_blocks > 1 ? 1u : 0u};
  return cudaLaunchKernelExC(&configuration, kernel, arguments);
}

}  // namespace

int ${name}_create(Context **context) {
  if (!context) return cudaErrorInvalidValue;
  *context = (Context *)calloc(1, sizeof(Context));
  if (!*context) return cudaErrorMemoryAllocation;
  const cudaError_t status = set_up(*context);
  if (status) {
    ${name}_destroy(*context);
    *context = nullptr;
  }
  return status;
}

int ${name}_run(Context *context, $parameters, cudaStream_t stream) {
  if (!context) return cudaErrorInvalidValue;
  void *buffers[] = $buffers;
  AMOS_TRY(check(context, buffers));
$launches  return cudaSuccess;
}

void ${name}_destroy(Context *context) {
  if (!context) return;
  for (void *buffer : context->scratch)
    if (buffer) cudaFree(buffer);
  free(context);
}

const char *${name}_error_text(int status) { return cudaGetErrorString((cudaError_t)status); }
"""
)

ENCODERS = """
// Looked up at run time, so that nothing has to be linked with libcuda.
cudaError_t find_in_driver(const char *symbol, void **function) {
#if CUDART_VERSION >= 12050
  AMOS_TRY(cudaGetDriverEntryPointByVersion(symbol, function, 12000, cudaEnableDefault));
#else
  AMOS_TRY(cudaGetDriverEntryPoint(symbol, function, cudaEnableDefault));
#endif
  return *function ? cudaSuccess : cudaErrorInsufficientDriver;
}

struct MapSettings {
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  cuuint32_t rank;
  cuuint64_t sizes[5], strides_bytes[5];
  cuuint32_t box[5], element_strides[5];
  bool is_im2col;
  int lower_corner[5], upper_corner[5];
};

cudaError_t encode(const Context *context, CUtensorMap *map, void *address, const MapSettings &s) {
  const auto interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  const auto promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  const auto zeros = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  // The driver encodes only in a thread that has a CUDA context, which this call makes current.
  AMOS_TRY(cudaSetDevice(context->gpu));
  const CUresult result =
      s.is_im2col ? ((decltype(&cuTensorMapEncodeIm2col))context->encode_im2col)(
                        map, s.type, s.rank, address, s.sizes, s.strides_bytes, s.lower_corner, s.upper_corner,
                        s.box[0], s.box[1], s.element_strides, interleave, s.swizzle, promotion, zeros)
                  : ((decltype(&cuTensorMapEncodeTiled))context->encode_tiled)(
                        map, s.type, s.rank, address, s.sizes, s.strides_bytes, s.box, s.element_strides,
                        interleave, s.swizzle, promotion, zeros);
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}
"""
