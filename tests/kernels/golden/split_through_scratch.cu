// dense:m=100,n=56,k=200,epilogue=residual on H100
// schedule: intrinsic=wmma_fp16_fp32 shape=16x16x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=2 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 vector_bytes=16 split_k=2 split_mode=scratch multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=3
// scratch: name=partial_sums_ size_bytes=57344
// scratch: name=arrivals_ size_bytes=56 zeroed=True
// launch: kernel=amos_main blocks=28 threads=64 cluster_blocks=1 shared_bytes=9220 arguments=residual,a,w,partial_sums_,arrivals_,out
// demand: cycle_us=0.000569801 sm_share=0.212121 is_outrun=1 dram_us=0.0282667 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=4 cluster_blocks=1 tensor_us=0.00540672 is_wmma=1 is_dense_instruction=1 consumer_warps=2 loader_warps=2 stages=3 instructions=2 chains=1 shared_read_bytes=16384 landing_bytes=3072 l2_bytes=3382.86 narrowest_panel_bytes=64 async_vectors=6 unroll=1 outputs=512 output_bytes=1024 staged_bytes=2560 store_instructions=4 epilogue_instructions=16 epilogue_loads=1 is_staged=1 scratch_splits=2 register_headroom=202 tile_m=16 tile_n=32 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=4.4536 bound=launch registers=53 shared_bytes=9220 threads=64 blocks=28 blocks_per_sm=18 occupancy=0.03125 waves=0.0117845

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

__device__ __forceinline__ void prefetch(const uchar* buffer, int64_t offset) {
  asm volatile("prefetch.global.L1 [%0];" :  : "l"(buffer + offset) : "memory");
}

__device__ __forceinline__ void copy_async_16(int address, const uchar* buffer, int64_t offset, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :  : "r"(address), "l"(buffer + offset), "r"(valid ? 16 : 0) : "memory");
}

__device__ __forceinline__ void copy_commit() {
  asm volatile("cp.async.commit_group;" :  :  : "memory");
}

__device__ __forceinline__ void copy_wait_1() {
  asm volatile("cp.async.wait_group 1;" :  :  : "memory");
}

__device__ __forceinline__ void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" :  : "r"(barrier), "r"(threads) : "memory");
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

__device__ __forceinline__ void store_global_float32_16_bytes(uchar* buffer, int64_t offset, const float* values) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]) : "memory");
}

__device__ __forceinline__ int count_in(uchar* counters, int64_t index, int total) {
  __threadfence();
  int earlier = atomicInc((uint*)counters + index, total - 1);
  __threadfence();
  return earlier;
}

__device__ __forceinline__ void store_shared_int32x1(int address, const int* values) {
  asm volatile("st.shared.b32 [%0], {%1};" :  : "r"(address), "r"(values[0]) : "memory");
}

__device__ __forceinline__ void load_shared_int32x1(int* into, int address) {
  asm volatile("ld.shared.b32 {%0}, [%1];" : "=r"(into[0]) : "r"(address) : "memory");
}

__device__ __forceinline__ void load_coherent_float32x4(float* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0; into[1] = 0; into[2] = 0; into[3] = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4]; }" : "+f"(into[0]), "+f"(into[1]), "+f"(into[2]), "+f"(into[3]) : "l"(buffer + offset), "r"((int)valid) : "memory");
}

__device__ __forceinline__ void load_global_uint32x4(uint* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0; into[1] = 0; into[2] = 0; into[3] = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]; }" : "+r"(into[0]), "+r"(into[1]), "+r"(into[2]), "+r"(into[3]) : "l"(buffer + offset), "r"((int)valid));
}

__device__ __forceinline__ float from_fp16(uint bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)bits));
  return value;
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

extern "C" __global__ void __launch_bounds__(64, 1) amos_main(uchar* __restrict__ residual_data, uchar* __restrict__ a_data, uchar* __restrict__ w_data, uchar* __restrict__ partial_sums__data, uchar* __restrict__ arrivals__data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  int tile = (((int)blockIdx.x) >> 1);
  int band = (tile >> 1);
  int band_1 = (tile & 1);
  int first_step = ((((int)blockIdx.x) & 1) * 4);
  int steps = min((7 - ((((int)blockIdx.x) & 1) * 4)), 4);
  if (((int)threadIdx.x) < 16) {
    int position = ((band * 16) + ((int)threadIdx.x));
    bool inside = (position < 100);
    int position_1 = (band_1 * 32);
    if (inside) {
      prefetch(residual_data, (((position * 56) + position_1) * 2));
    }
  }
  int unit_column = (warp * 16);
  alignas(64) float sums_ptr[8];
  #pragma unroll
  for (int register_1 = 0; register_1 < 8; ++register_1) {
    sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
  }
  #pragma unroll
  for (int early_step = 0; early_step < 2; ++early_step) {
    int line = (((int)threadIdx.x) >> 2);
    int position_2 = ((band * 16) + line);
    bool inside_1 = (position_2 < 100);
    int position_3 = (((first_step + early_step) * 32) + ((((int)threadIdx.x) & 3) * 8));
    copy_async_16(((shared + (early_step * 1024)) + ((line * 64) + ((((int)threadIdx.x) & 3) * 16))), a_data, (((position_2 * 200) + position_3) * 2), inside_1);
    #pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
      int line_1 = ((((int)threadIdx.x) >> 2) + (turn * 16));
      int position_4 = ((band_1 * 32) + line_1);
      bool inside_2 = (position_4 < 56);
      int position_5 = (((first_step + early_step) * 32) + ((((int)threadIdx.x) & 3) * 8));
      copy_async_16((((shared + 3072) + (early_step * 2048)) + ((line_1 * 64) + ((((int)threadIdx.x) & 3) * 16))), w_data, (((position_4 * 200) + position_5) * 2), inside_2);
    }
    copy_commit();
  }
  #pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    copy_wait_1();
    sync_threads(0, 64);
    if ((step + 2) < steps) {
      int line_2 = (((int)threadIdx.x) >> 2);
      int position_6 = ((band * 16) + line_2);
      bool inside_3 = (position_6 < 100);
      int position_7 = (((first_step + (step + 2)) * 32) + ((((int)threadIdx.x) & 3) * 8));
      bool inside_4 = (position_7 < 200);
      copy_async_16(((shared + (((int)(((uint)(step + 2)) - (((((uint)(step + 2)) * (uint)3) >> (uint)3) * (uint)3))) * 1024)) + ((line_2 * 64) + ((((int)threadIdx.x) & 3) * 16))), a_data, (((position_6 * 200) + position_7) * 2), (inside_3 && inside_4));
      #pragma unroll
      for (int turn_1 = 0; turn_1 < 2; ++turn_1) {
        int line_3 = ((((int)threadIdx.x) >> 2) + (turn_1 * 16));
        int position_8 = ((band_1 * 32) + line_3);
        bool inside_5 = (position_8 < 56);
        int position_9 = (((first_step + (step + 2)) * 32) + ((((int)threadIdx.x) & 3) * 8));
        bool inside_6 = (position_9 < 200);
        copy_async_16((((shared + 3072) + (((int)(((uint)(step + 2)) - (((((uint)(step + 2)) * (uint)3) >> (uint)3) * (uint)3))) * 2048)) + ((line_3 * 64) + ((((int)threadIdx.x) & 3) * 16))), w_data, (((position_8 * 200) + position_9) * 2), (inside_5 && inside_6));
      }
    }
    copy_commit();
    int stage_a = (shared + (((int)(((uint)step) - (((((uint)step) * (uint)3) >> (uint)3) * (uint)3))) * 1024));
    int stage_b = ((shared + 3072) + (((int)(((uint)step) - (((((uint)step) * (uint)3) >> (uint)3) * (uint)3))) * 2048));
    #pragma unroll
    for (int slab = 0; slab < 2; ++slab) {
      alignas(64) uint fragment_a_ptr[8];
      wmma_load_a_row((&(fragment_a_ptr[0])), (stage_a + ((slab * 16) * 2)), 32);
      alignas(64) uint fragment_b_ptr[8];
      wmma_load_b_col((&(fragment_b_ptr[0])), (stage_b + ((unit_column * 64) + ((slab * 16) * 2))), 32);
      wmma_mma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
    }
    if ((step + 2) < steps) {
    }
  }
  int thread = opaque(((int)threadIdx.x));
  sync_threads(1, 64);
  wmma_store((shared + (unit_column * 4)), (&(sums_ptr[0])), 40);
  sync_threads(1, 64);
  int line_4 = (thread >> 2);
  int position_10 = ((band * 16) + line_4);
  bool inside_7 = (position_10 < 100);
  int position_11 = ((band_1 * 32) + ((thread & 3) * 8));
  bool inside_8 = (position_11 < 56);
  if (inside_7 && inside_8) {
    alignas(64) float total_ptr[8];
    total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
    int address = (shared + ((line_4 * 160) + (((thread & 3) * 8) * 4)));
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
    store_global_float32_16_bytes(partial_sums__data, (((((((tile * 2) + (((int)blockIdx.x) & 1)) * 16) + line_4) * 32) + ((thread & 3) * 8)) * 4), (&(total_ptr[0])));
    store_global_float32_16_bytes(partial_sums__data, ((((((((tile * 2) + (((int)blockIdx.x) & 1)) * 16) + line_4) * 32) + ((thread & 3) * 8)) + 4) * 4), (&(total_ptr[4])));
  }
  sync_threads(1, 64);
  alignas(64) int earlier_ptr[1];
  if (((int)threadIdx.x) == 0) {
    earlier_ptr[0] = count_in(arrivals__data, tile, 2);
    store_shared_int32x1((shared + 9216), (&(earlier_ptr[0])));
  }
  sync_threads(1, 64);
  load_shared_int32x1((&(earlier_ptr[0])), (shared + 9216));
  if (earlier_ptr[0] == 1) {
    int line_5 = (thread >> 2);
    int position_12 = ((band * 16) + line_5);
    bool inside_9 = (position_12 < 100);
    int position_13 = ((band_1 * 32) + ((thread & 3) * 8));
    bool inside_10 = (position_13 < 56);
    if (inside_9 && inside_10) {
      alignas(64) float total_ptr_1[8];
      total_ptr_1[0] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[1] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[2] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[3] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[4] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[5] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[6] = 0x0p+0f/*0.000000e+00*/;
      total_ptr_1[7] = 0x0p+0f/*0.000000e+00*/;
      #pragma unroll 8
      for (int split = 0; split < 2; ++split) {
        alignas(64) float part_ptr_1[8];
        load_coherent_float32x4((&(part_ptr_1[0])), partial_sums__data, (((((((tile * 2) + split) * 16) + line_5) * 32) + ((thread & 3) * 8)) * 4), (bool)1);
        load_coherent_float32x4((&(part_ptr_1[4])), partial_sums__data, ((((((((tile * 2) + split) * 16) + line_5) * 32) + ((thread & 3) * 8)) + 4) * 4), (bool)1);
        total_ptr_1[0] = (total_ptr_1[0] + part_ptr_1[0]);
        total_ptr_1[1] = (total_ptr_1[1] + part_ptr_1[1]);
        total_ptr_1[2] = (total_ptr_1[2] + part_ptr_1[2]);
        total_ptr_1[3] = (total_ptr_1[3] + part_ptr_1[3]);
        total_ptr_1[4] = (total_ptr_1[4] + part_ptr_1[4]);
        total_ptr_1[5] = (total_ptr_1[5] + part_ptr_1[5]);
        total_ptr_1[6] = (total_ptr_1[6] + part_ptr_1[6]);
        total_ptr_1[7] = (total_ptr_1[7] + part_ptr_1[7]);
      }
      int position_14 = ((band * 16) + line_5);
      bool inside_11 = (position_14 < 100);
      int position_15 = ((band_1 * 32) + ((thread & 3) * 8));
      bool inside_12 = (position_15 < 56);
      int position_16 = ((band * 16) + line_5);
      bool inside_13 = (position_16 < 100);
      int position_17 = ((band_1 * 32) + (((thread & 3) * 8) + 1));
      bool inside_14 = (position_17 < 56);
      int position_18 = ((band * 16) + line_5);
      bool inside_15 = (position_18 < 100);
      int position_19 = ((band_1 * 32) + (((thread & 3) * 8) + 2));
      bool inside_16 = (position_19 < 56);
      int position_20 = ((band * 16) + line_5);
      bool inside_17 = (position_20 < 100);
      int position_21 = ((band_1 * 32) + (((thread & 3) * 8) + 3));
      bool inside_18 = (position_21 < 56);
      int position_22 = ((band * 16) + line_5);
      bool inside_19 = (position_22 < 100);
      int position_23 = ((band_1 * 32) + (((thread & 3) * 8) + 4));
      bool inside_20 = (position_23 < 56);
      int position_24 = ((band * 16) + line_5);
      bool inside_21 = (position_24 < 100);
      int position_25 = ((band_1 * 32) + (((thread & 3) * 8) + 5));
      bool inside_22 = (position_25 < 56);
      int position_26 = ((band * 16) + line_5);
      bool inside_23 = (position_26 < 100);
      int position_27 = ((band_1 * 32) + (((thread & 3) * 8) + 6));
      bool inside_24 = (position_27 < 56);
      int position_28 = ((band * 16) + line_5);
      bool inside_25 = (position_28 < 100);
      int position_29 = ((band_1 * 32) + (((thread & 3) * 8) + 7));
      bool inside_26 = (position_29 < 56);
      alignas(64) uint loaded_ptr[4];
      load_global_uint32x4((&(loaded_ptr[0])), residual_data, (((position_14 * 56) + position_15) * 2), (inside_11 && inside_12));
      float term = (total_ptr_1[0] + from_fp16(loaded_ptr[0]));
      float term_1 = (total_ptr_1[1] + from_fp16((loaded_ptr[0] >> (uint)16)));
      float term_2 = (total_ptr_1[2] + from_fp16(loaded_ptr[1]));
      float term_3 = (total_ptr_1[3] + from_fp16((loaded_ptr[1] >> (uint)16)));
      float term_4 = (total_ptr_1[4] + from_fp16(loaded_ptr[2]));
      float term_5 = (total_ptr_1[5] + from_fp16((loaded_ptr[2] >> (uint)16)));
      float term_6 = (total_ptr_1[6] + from_fp16(loaded_ptr[3]));
      float term_7 = (total_ptr_1[7] + from_fp16((loaded_ptr[3] >> (uint)16)));
      uint word = to_fp16_pair(term, term_1);
      uint word_1 = to_fp16_pair(term_2, term_3);
      uint word_2 = to_fp16_pair(term_4, term_5);
      uint word_3 = to_fp16_pair(term_6, term_7);
      alignas(64) uint results_ptr[4];
      results_ptr[0] = word;
      results_ptr[1] = word_1;
      results_ptr[2] = word_2;
      results_ptr[3] = word_3;
      int position_30 = ((band * 16) + line_5);
      bool inside_27 = (position_30 < 100);
      int position_31 = ((band_1 * 32) + ((thread & 3) * 8));
      bool inside_28 = (position_31 < 56);
      if (inside_27 && inside_28) {
        store_global_uint32_16_bytes(out_data, (((position_30 * 56) + position_31) * 2), (&(results_ptr[0])));
      }
    }
  }
}
