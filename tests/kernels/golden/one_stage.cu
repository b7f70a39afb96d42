// dense:m=100,n=56,k=200 on H100
// schedule: intrinsic=wmma_fp16_fp32 shape=16x16x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=2 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 vector_bytes=16 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=1
// launch: kernel=amos_main blocks=14 threads=64 cluster_blocks=1 shared_bytes=3072 arguments=a,w,out
// demand: cycle_us=0.000569801 sm_share=0.106061 is_outrun=1 dram_us=0.0245333 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=7 cluster_blocks=1 tensor_us=0.00540672 is_wmma=1 is_dense_instruction=1 consumer_warps=2 loader_warps=2 stages=1 instructions=2 chains=1 shared_read_bytes=16384 landing_bytes=3072 l2_bytes=3382.86 narrowest_panel_bytes=64 async_vectors=6 unroll=1 outputs=512 output_bytes=1024 staged_bytes=2560 store_instructions=2 is_staged=1 register_headroom=202 tile_m=16 tile_n=32 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=8.11864 bound=memory registers=53 shared_bytes=3072 threads=64 blocks=14 blocks_per_sm=18 occupancy=0.03125 waves=0.00589226

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#ifdef __CUDACC_RTC__
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
struct __align__(64) TensorMap { uint64_t opaque[16]; };

__device__ __forceinline__ int warp_uniform(int value) {
  return __shfl_sync(~0u, value, 0);
}

__device__ __forceinline__ int shared_base() {
  extern __shared__ __align__(1024) uchar shared_memory[];
  return __cvta_generic_to_shared(shared_memory);
}

__device__ __forceinline__ void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" :  : "r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ void copy_async_16(int address, const uchar* buffer, int64_t offset, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :  : "r"(address), "l"(buffer + offset), "r"(valid ? 16 : 0) : "memory");
}

__device__ __forceinline__ void copy_commit() {
  asm volatile("cp.async.commit_group;" :  :  : "memory");
}

__device__ __forceinline__ void copy_wait_0() {
  asm volatile("cp.async.wait_group 0;" :  :  : "memory");
}

__device__ __forceinline__ void wmma_load_a_row(uint* into, int address, int pitch) {
  asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8], %9;" : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3]), "=r"(into[4]), "=r"(into[5]), "=r"(into[6]), "=r"(into[7]) : "r"(address), "r"(pitch) : "memory");
}

__device__ __forceinline__ void wmma_load_b_col(uint* into, int address, int pitch) {
  asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8], %9;" : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3]), "=r"(into[4]), "=r"(into[5]), "=r"(into[6]), "=r"(into[7]) : "r"(address), "r"(pitch) : "memory");
}

__device__ __forceinline__ void wmma_mma(float* c, const uint* a, const uint* b) {
  asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}, {%0, %1, %2, %3, %4, %5, %6, %7};" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]), "r"(a[6]), "r"(a[7]), "r"(b[0]), "r"(b[1]), "r"(b[2]), "r"(b[3]), "r"(b[4]), "r"(b[5]), "r"(b[6]), "r"(b[7]) : "memory");
}

__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value) :  : "memory");
  return value;
}

__device__ __forceinline__ void wmma_store(int address, const float* c, int pitch) {
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%0], {%2, %3, %4, %5, %6, %7, %8, %9}, %1;" :  : "r"(address), "r"(pitch), "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]), "f"(c[4]), "f"(c[5]), "f"(c[6]), "f"(c[7]) : "memory");
}

__device__ __forceinline__ void load_shared_float32x4(float* into, int address) {
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(into[0]), "=f"(into[1]), "=f"(into[2]), "=f"(into[3]) : "r"(address) : "memory");
}

__device__ __forceinline__ uint to_fp16_pair(float x0, float x1) {
  uint bits;
  #if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x0), "f"(x1));
  #else
  asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }" : "=r"(bits) : "f"(x0), "f"(x1));
  #endif
  return bits;
}

__device__ __forceinline__ void store_global_uint32_16_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

extern "C" __global__ void __launch_bounds__(64, 1) amos_main(uchar* __restrict__ a_data, uchar* __restrict__ w_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  int band = (((int)blockIdx.x) >> 1);
  int band_1 = (((int)blockIdx.x) & 1);
  int unit_column = (warp * 16);
  alignas(64) float sums_ptr[8];
  #pragma unroll
  for (int register_1 = 0; register_1 < 8; ++register_1) {
    sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
  }
  #pragma unroll 1
  for (int step = 0; step < 7; ++step) {
    sync_threads(0, 64);
    int line = (((int)threadIdx.x) >> 2);
    int position = ((band * 16) + line);
    bool inside = (position < 100);
    int position_1 = ((step * 32) + ((((int)threadIdx.x) & 3) * 8));
    bool inside_1 = (position_1 < 200);
    copy_async_16((shared + ((line * 64) + ((((int)threadIdx.x) & 3) * 16))), a_data, (((position * 200) + position_1) * 2), (inside && inside_1));
    #pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
      int line_1 = ((((int)threadIdx.x) >> 2) + (turn * 16));
      int position_2 = ((band_1 * 32) + line_1);
      bool inside_2 = (position_2 < 56);
      int position_3 = ((step * 32) + ((((int)threadIdx.x) & 3) * 8));
      bool inside_3 = (position_3 < 200);
      copy_async_16(((shared + 1024) + ((line_1 * 64) + ((((int)threadIdx.x) & 3) * 16))), w_data, (((position_2 * 200) + position_3) * 2), (inside_2 && inside_3));
    }
    copy_commit();
    copy_wait_0();
    sync_threads(0, 64);
    int stage_b = (shared + 1024);
    #pragma unroll
    for (int slab = 0; slab < 2; ++slab) {
      alignas(64) uint fragment_a_ptr[8];
      wmma_load_a_row((&(fragment_a_ptr[0])), (shared + ((slab * 16) * 2)), 32);
      alignas(64) uint fragment_b_ptr[8];
      wmma_load_b_col((&(fragment_b_ptr[0])), (stage_b + ((unit_column * 64) + ((slab * 16) * 2))), 32);
      wmma_mma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
    }
  }
  int thread = opaque(((int)threadIdx.x));
  sync_threads(1, 64);
  wmma_store((shared + (unit_column * 4)), (&(sums_ptr[0])), 40);
  sync_threads(1, 64);
  int line_2 = (thread >> 2);
  int position_4 = ((band * 16) + line_2);
  bool inside_4 = (position_4 < 100);
  int position_5 = ((band_1 * 32) + ((thread & 3) * 8));
  bool inside_5 = (position_5 < 56);
  if (inside_4 && inside_5) {
    alignas(64) float total_ptr[8];
    total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
    int address = (shared + ((line_2 * 160) + (((thread & 3) * 8) * 4)));
    alignas(64) float part_ptr[8];
    load_shared_float32x4((&(part_ptr[0])), address);
    load_shared_float32x4((&(part_ptr[4])), (address + 16));
    total_ptr[0] = (total_ptr[0] + part_ptr[0]);
    total_ptr[1] = (total_ptr[1] + part_ptr[1]);
    total_ptr[2] = (total_ptr[2] + part_ptr[2]);
    total_ptr[3] = (total_ptr[3] + part_ptr[3]);
    total_ptr[4] = (total_ptr[4] + part_ptr[4]);
    total_ptr[5] = (total_ptr[5] + part_ptr[5]);
    total_ptr[6] = (total_ptr[6] + part_ptr[6]);
    total_ptr[7] = (total_ptr[7] + part_ptr[7]);
    uint word = to_fp16_pair(total_ptr[0], total_ptr[1]);
    uint word_1 = to_fp16_pair(total_ptr[2], total_ptr[3]);
    uint word_2 = to_fp16_pair(total_ptr[4], total_ptr[5]);
    uint word_3 = to_fp16_pair(total_ptr[6], total_ptr[7]);
    alignas(64) uint results_ptr[4];
    results_ptr[0] = word;
    results_ptr[1] = word_1;
    results_ptr[2] = word_2;
    results_ptr[3] = word_3;
    int position_6 = ((band * 16) + line_2);
    bool inside_6 = (position_6 < 100);
    int position_7 = ((band_1 * 32) + ((thread & 3) * 8));
    bool inside_7 = (position_7 < 56);
    if (inside_6 && inside_7) {
      store_global_uint32_16_bytes(out_data, (((position_6 * 56) + position_7) * 2), (&(results_ptr[0])));
    }
  }
}
