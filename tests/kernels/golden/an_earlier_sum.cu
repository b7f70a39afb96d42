// variance:m=64,k=96 on H100
// schedule: intrinsic=mma_fp16_fp32 shape=16x8x8 merge=1 mapping=i=m j=- k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=8 warps_k=1 inline_a=1 inline_b=1 vector_bytes=16 producers=4 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=1
// scratch: name=row_sums size_bytes=256
// scratch: name=row_norms size_bytes=256
// launch: kernel=amos_sum_0 blocks=8 threads=256 cluster_blocks=1 arguments=x,row_sums
// launch: kernel=amos_sum_1 blocks=8 threads=256 cluster_blocks=1 arguments=x,row_sums,row_norms
// launch: kernel=amos_main blocks=4 threads=160 cluster_blocks=1 shared_bytes=656 arguments=x,row_sums,row_norms,out
// demand: cycle_us=0.000569801 sm_share=0.030303 is_outrun=1 dram_us=0.000128 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=12 cluster_blocks=1 tensor_us=0.00033792 consumer_warps=1 loader_warps=4 specialised=1 stages=1 instructions=1 chains=1 shared_read_bytes=384 landing_bytes=384 l2_bytes=272 narrowest_panel_bytes=16 register_vectors=0.75 gathers=6 register_waits=1 index_terms=4 unroll=1 outputs=128 output_bytes=256 staged_bytes=640 store_instructions=1 epilogue_instructions=212 epilogue_loads=1 is_staged=1 other_launches=2 pack_us=0.00827733 register_headroom=209 tile_m=16 tile_n=8 tile_k=8 raster=1 warps_k=1
// estimate: latency_us=16.7471 bound=memory registers=46 shared_bytes=656 threads=160 blocks=4 blocks_per_sm=8 occupancy=0.078125 waves=0.00378788

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#ifdef __CUDACC_RTC__
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
struct __align__(64) TensorMap { uint64_t opaque[16]; };

__device__ __forceinline__ uint load_element_16(const uchar* buffer, int64_t index, bool valid) {
  uint bits = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }" : "+r"(bits) : "l"(buffer + index * 2), "r"((int)valid));
  return bits;
}

__device__ __forceinline__ float from_fp16(uint bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)bits));
  return value;
}

__device__ __forceinline__ float exchange_float32(float value, int bits) {
  return __shfl_xor_sync(~0u, value, bits);
}

__device__ __forceinline__ void store_global_float32_4_bytes(uchar* buffer, int64_t offset, const float* values) {
  asm volatile("st.global.f32 [%0], %1;" :  : "l"(buffer + offset), "f"(values[0]) : "memory");
}

__device__ __forceinline__ uint load_element_32(const uchar* buffer, int64_t index, bool valid) {
  uint bits = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u32 %0, [%1]; }" : "+r"(bits) : "l"(buffer + index * 4), "r"((int)valid));
  return bits;
}

__device__ __forceinline__ float from_fp32(uint bits) {
  return __uint_as_float(bits);
}

__device__ __forceinline__ int warp_uniform(int value) {
  return __shfl_sync(~0u, value, 0);
}

__device__ __forceinline__ int shared_base() {
  extern __shared__ __align__(1024) uchar shared_memory[];
  return __cvta_generic_to_shared(shared_memory);
}

__device__ __forceinline__ bool elect_one() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected) :  : "memory");
  return elected;
}

__device__ __forceinline__ void mbarrier_init(int barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :  : "r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void mbarrier_publish() {
  asm volatile("fence.mbarrier_init.release.cluster;" :  :  : "memory");
}

__device__ __forceinline__ void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" :  : "r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ float max_float32(float x, float y) {
  #if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
  #else
  return x > y || x != x ? x : y;
  #endif
}

__device__ __forceinline__ float sqrt_float32(float x) {
  return sqrtf(x);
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

__device__ __forceinline__ void mbarrier_wait(int barrier, int parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE; bra AGAIN; DONE: }" :  : "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ void store_shared_uint32x4(int address, const uint* values) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :  : "r"(address), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

__device__ __forceinline__ void sync_warp() {
  __syncwarp();
}

__device__ __forceinline__ void mbarrier_arrive(int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :  : "r"(barrier) : "memory");
}

__device__ __forceinline__ void prefetch(const uchar* buffer, int64_t offset) {
  asm volatile("prefetch.global.L1 [%0];" :  : "l"(buffer + offset) : "memory");
}

__device__ __forceinline__ void ldmatrix_x2(uint* into, int address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(into[0]), "=r"(into[1]) : "r"(address) : "memory");
}

__device__ __forceinline__ void ldmatrix_x1(uint* into, int address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(into[0]) : "r"(address) : "memory");
}

__device__ __forceinline__ void mma_sync(float* c, const uint* a, const uint* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]) : "memory");
}

__device__ __forceinline__ void store_shared_float32x1(int address, const float* values) {
  asm volatile("st.shared.f32 [%0], {%1};" :  : "r"(address), "f"(values[0]) : "memory");
}

__device__ __forceinline__ void load_shared_float32x4(float* into, int address) {
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(into[0]), "=f"(into[1]), "=f"(into[2]), "=f"(into[3]) : "r"(address) : "memory");
}

__device__ __forceinline__ void load_global_uint32x4(uint* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0; into[1] = 0; into[2] = 0; into[3] = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]; }" : "+r"(into[0]), "+r"(into[1]), "+r"(into[2]), "+r"(into[3]) : "l"(buffer + offset), "r"((int)valid));
}

__device__ __forceinline__ void store_global_uint32_16_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

extern "C" __global__ void __launch_bounds__(256, 4) amos_sum_0(uchar* __restrict__ x_data, uchar* __restrict__ row_sums_data) {
  int index = ((((int)blockIdx.x) * 8) + (((int)threadIdx.x) >> 5));
  alignas(64) float total_ptr[1];
  total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
  #pragma unroll 8
  for (int step = 0; step < 3; ++step) {
    int position = ((step * 32) + (((int)threadIdx.x) & 31));
    float loaded = from_fp16(load_element_16(x_data, ((index * 96) + position), (bool)1));
    float loaded_1 = from_fp16(load_element_16(x_data, (index * 96), (bool)1));
    float term = (loaded - loaded_1);
    total_ptr[0] = (total_ptr[0] + term);
  }
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 16));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 8));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 4));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 2));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 1));
  if ((((int)threadIdx.x) & 31) == 0) {
    store_global_float32_4_bytes(row_sums_data, (index * 4), (&(total_ptr[0])));
  }
}

extern "C" __global__ void __launch_bounds__(256, 4) amos_sum_1(uchar* __restrict__ x_data, uchar* __restrict__ row_sums_data, uchar* __restrict__ row_norms_data) {
  int index = ((((int)blockIdx.x) * 8) + (((int)threadIdx.x) >> 5));
  alignas(64) float total_ptr[1];
  total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
  #pragma unroll 8
  for (int step = 0; step < 3; ++step) {
    int position = ((step * 32) + (((int)threadIdx.x) & 31));
    float loaded = from_fp16(load_element_16(x_data, ((index * 96) + position), (bool)1));
    float loaded_1 = from_fp16(load_element_16(x_data, (index * 96), (bool)1));
    float term = (loaded - loaded_1);
    float loaded_2 = from_fp32(load_element_32(row_sums_data, index, (bool)1));
    float term_1 = (loaded_2 / 0x1.8p+6f/*9.600000e+01*/);
    float term_2 = (term - term_1);
    float term_3 = (term_2 * term_2);
    float term_4 = (term_3 * term_3);
    total_ptr[0] = (total_ptr[0] + term_4);
  }
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 16));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 8));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 4));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 2));
  total_ptr[0] = (total_ptr[0] + exchange_float32(total_ptr[0], 1));
  if ((((int)threadIdx.x) & 31) == 0) {
    store_global_float32_4_bytes(row_norms_data, (index * 4), (&(total_ptr[0])));
  }
}

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(uchar* __restrict__ x_data, uchar* __restrict__ row_sums_data, uchar* __restrict__ row_norms_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 1) {
    if (elect_one()) {
      mbarrier_init((shared + 640), 128);
      mbarrier_init(((shared + 640) + 8), 32);
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (1 <= warp) {
    #pragma unroll 1
    for (int step = 0; step < 12; ++step) {
      int full = (shared + 640);
      alignas(64) uint held_a_ptr[4];
      int line = (((int)threadIdx.x) - 32);
      if (line < 16) {
        #pragma unroll
        for (int word = 0; word < 4; ++word) {
          int position = ((((int)blockIdx.x) * 16) + line);
          bool inside = (position < 64);
          int position_1 = ((step * 8) + (word * 2));
          int position_2 = ((((int)blockIdx.x) * 16) + line);
          bool inside_1 = (position_2 < 64);
          int position_3 = ((step * 8) + ((word * 2) + 1));
          float loaded = from_fp16(load_element_16(x_data, ((position * 96) + position_1), (inside && inside)));
          float loaded_1 = from_fp16(load_element_16(x_data, (position * 96), (inside && inside)));
          float term = (loaded - loaded_1);
          float loaded_2 = from_fp32(load_element_32(row_sums_data, position, (inside && inside)));
          float term_1 = (loaded_2 / 0x1.8p+6f/*9.600000e+01*/);
          float term_2 = (term - term_1);
          float loaded_3 = from_fp32(load_element_32(row_norms_data, position, (inside && inside)));
          float term_3 = max_float32(loaded_3, 0x1.039d66p-103f/*1.000000e-31*/);
          float term_4 = sqrt_float32(term_3);
          float term_5 = sqrt_float32(term_4);
          float term_6 = (0x1p+7f/*1.280000e+02*/ / term_5);
          float term_7 = (term_2 * term_6);
          float term_8 = (term_7 * term_7);
          float loaded_4 = from_fp16(load_element_16(x_data, ((position_2 * 96) + position_3), (inside_1 && inside_1)));
          float loaded_5 = from_fp16(load_element_16(x_data, (position_2 * 96), (inside_1 && inside_1)));
          float term_9 = (loaded_4 - loaded_5);
          float loaded_6 = from_fp32(load_element_32(row_sums_data, position_2, (inside_1 && inside_1)));
          float term_10 = (loaded_6 / 0x1.8p+6f/*9.600000e+01*/);
          float term_11 = (term_9 - term_10);
          float loaded_7 = from_fp32(load_element_32(row_norms_data, position_2, (inside_1 && inside_1)));
          float term_12 = max_float32(loaded_7, 0x1.039d66p-103f/*1.000000e-31*/);
          float term_13 = sqrt_float32(term_12);
          float term_14 = sqrt_float32(term_13);
          float term_15 = (0x1p+7f/*1.280000e+02*/ / term_14);
          float term_16 = (term_11 * term_15);
          float term_17 = (term_16 * term_16);
          held_a_ptr[word] = to_fp16_pair((inside ? term_8 : 0x0p+0f/*0.000000e+00*/), (inside_1 ? term_17 : 0x0p+0f/*0.000000e+00*/));
        }
      }
      alignas(64) uint held_b_ptr[4];
      int line_1 = (((int)threadIdx.x) - 32);
      if (line_1 < 8) {
        #pragma unroll
        for (int word_1 = 0; word_1 < 4; ++word_1) {
          bool inside_2 = (line_1 < 1);
          int position_4 = ((step * 8) + (word_1 * 2));
          bool inside_3 = (line_1 < 1);
          int position_5 = ((step * 8) + ((word_1 * 2) + 1));
          held_b_ptr[word_1] = to_fp16_pair((inside_2 ? 0x1p+0f/*1.000000e+00*/ : 0x0p+0f/*0.000000e+00*/), (inside_3 ? 0x1p+0f/*1.000000e+00*/ : 0x0p+0f/*0.000000e+00*/));
        }
      }
      mbarrier_wait(((shared + 640) + 8), ((step & 1) ^ 1));
      int line_2 = (((int)threadIdx.x) - 32);
      if (line_2 < 16) {
        store_shared_uint32x4((shared + (line_2 * 16)), (&(held_a_ptr[0])));
      }
      int line_3 = (((int)threadIdx.x) - 32);
      if (line_3 < 8) {
        store_shared_uint32x4(((shared + 256) + (line_3 * 16)), (&(held_b_ptr[0])));
      }
      sync_warp();
      mbarrier_arrive(full);
    }
  } else {
    if (((int)threadIdx.x) < 16) {
      int position_6 = ((((int)blockIdx.x) * 16) + ((int)threadIdx.x));
      prefetch(row_norms_data, (position_6 * 4));
    }
    alignas(64) float sums_ptr[4];
    #pragma unroll
    for (int register_1 = 0; register_1 < 4; ++register_1) {
      sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 12; ++step_1) {
      mbarrier_wait((shared + 640), (step_1 & 1));
      int stage_b = (shared + 256);
      alignas(64) uint fragment_a_ptr[2];
      ldmatrix_x2((&(fragment_a_ptr[0])), (shared + (((((lane >> 3) & 1) * 8) + (lane & 7)) * 16)));
      alignas(64) uint fragment_b_ptr[1];
      ldmatrix_x1((&(fragment_b_ptr[0])), (stage_b + ((lane & 7) * 16)));
      mma_sync((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
      sync_warp();
      mbarrier_arrive(((shared + 640) + 8));
    }
    sync_threads(1, 32);
    #pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      store_shared_float32x1((shared + ((((lane & 3) * 2) * 80) + (((lane >> 2) + (pair * 8)) * 4))), (&(sums_ptr[(pair * 2)])));
      store_shared_float32x1((shared + (((((lane & 3) * 2) + 1) * 80) + (((lane >> 2) + (pair * 8)) * 4))), (&(sums_ptr[((pair * 2) + 1)])));
    }
    sync_threads(1, 32);
    int line_4 = (((int)threadIdx.x) >> 1);
    int position_7 = ((((int)blockIdx.x) * 16) + ((((int)threadIdx.x) & 1) * 8));
    bool inside_4 = (line_4 < 1);
    if ((line_4 < 8) && inside_4) {
      alignas(64) float total_ptr[8];
      total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
      int address = (shared + ((line_4 * 80) + (((((int)threadIdx.x) & 1) * 8) * 4)));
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
      int position_8 = ((((int)blockIdx.x) * 16) + ((((int)threadIdx.x) & 1) * 8));
      bool inside_5 = (line_4 < 1);
      int position_9 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 1));
      bool inside_6 = (line_4 < 1);
      int position_10 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 2));
      bool inside_7 = (line_4 < 1);
      int position_11 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 3));
      bool inside_8 = (line_4 < 1);
      int position_12 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 4));
      bool inside_9 = (line_4 < 1);
      int position_13 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 5));
      bool inside_10 = (line_4 < 1);
      int position_14 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 6));
      bool inside_11 = (line_4 < 1);
      int position_15 = ((((int)blockIdx.x) * 16) + (((((int)threadIdx.x) & 1) * 8) + 7));
      bool inside_12 = (line_4 < 1);
      alignas(64) uint loaded_ptr[4];
      load_global_uint32x4((&(loaded_ptr[0])), row_norms_data, (position_8 * 4), (bool)1);
      alignas(64) uint loaded_ptr_1[4];
      load_global_uint32x4((&(loaded_ptr_1[0])), row_norms_data, (position_12 * 4), (bool)1);
      float term_18 = max_float32(from_fp32(loaded_ptr[0]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_19 = sqrt_float32(term_18);
      float term_20 = sqrt_float32(term_19);
      float term_21 = (total_ptr[0] * term_20);
      float term_22 = (term_21 / 0x1.8p+20f/*1.572864e+06*/);
      float term_23 = (term_22 * term_20);
      float term_24 = max_float32(from_fp32(loaded_ptr[1]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_25 = sqrt_float32(term_24);
      float term_26 = sqrt_float32(term_25);
      float term_27 = (total_ptr[1] * term_26);
      float term_28 = (term_27 / 0x1.8p+20f/*1.572864e+06*/);
      float term_29 = (term_28 * term_26);
      float term_30 = max_float32(from_fp32(loaded_ptr[2]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_31 = sqrt_float32(term_30);
      float term_32 = sqrt_float32(term_31);
      float term_33 = (total_ptr[2] * term_32);
      float term_34 = (term_33 / 0x1.8p+20f/*1.572864e+06*/);
      float term_35 = (term_34 * term_32);
      float term_36 = max_float32(from_fp32(loaded_ptr[3]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_37 = sqrt_float32(term_36);
      float term_38 = sqrt_float32(term_37);
      float term_39 = (total_ptr[3] * term_38);
      float term_40 = (term_39 / 0x1.8p+20f/*1.572864e+06*/);
      float term_41 = (term_40 * term_38);
      float term_42 = max_float32(from_fp32(loaded_ptr_1[0]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_43 = sqrt_float32(term_42);
      float term_44 = sqrt_float32(term_43);
      float term_45 = (total_ptr[4] * term_44);
      float term_46 = (term_45 / 0x1.8p+20f/*1.572864e+06*/);
      float term_47 = (term_46 * term_44);
      float term_48 = max_float32(from_fp32(loaded_ptr_1[1]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_49 = sqrt_float32(term_48);
      float term_50 = sqrt_float32(term_49);
      float term_51 = (total_ptr[5] * term_50);
      float term_52 = (term_51 / 0x1.8p+20f/*1.572864e+06*/);
      float term_53 = (term_52 * term_50);
      float term_54 = max_float32(from_fp32(loaded_ptr_1[2]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_55 = sqrt_float32(term_54);
      float term_56 = sqrt_float32(term_55);
      float term_57 = (total_ptr[6] * term_56);
      float term_58 = (term_57 / 0x1.8p+20f/*1.572864e+06*/);
      float term_59 = (term_58 * term_56);
      float term_60 = max_float32(from_fp32(loaded_ptr_1[3]), 0x1.039d66p-103f/*1.000000e-31*/);
      float term_61 = sqrt_float32(term_60);
      float term_62 = sqrt_float32(term_61);
      float term_63 = (total_ptr[7] * term_62);
      float term_64 = (term_63 / 0x1.8p+20f/*1.572864e+06*/);
      float term_65 = (term_64 * term_62);
      uint word_2 = to_fp16_pair(term_23, term_29);
      uint word_3 = to_fp16_pair(term_35, term_41);
      uint word_4 = to_fp16_pair(term_47, term_53);
      uint word_5 = to_fp16_pair(term_59, term_65);
      alignas(64) uint results_ptr[4];
      results_ptr[0] = word_2;
      results_ptr[1] = word_3;
      results_ptr[2] = word_4;
      results_ptr[3] = word_5;
      int position_16 = ((((int)blockIdx.x) * 16) + ((((int)threadIdx.x) & 1) * 8));
      bool inside_13 = (line_4 < 1);
      if (inside_13) {
        store_global_uint32_16_bytes(out_data, (position_16 * 2), (&(results_ptr[0])));
      }
    }
  }
}
