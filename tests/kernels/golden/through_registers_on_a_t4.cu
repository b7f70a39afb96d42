// dense:m=100,n=56,k=200 on T4
// schedule: intrinsic=mma_fp16_fp32 shape=16x8x8 merge=1 mapping=i=m j=n k=k warps_m=2 frags_m=1 warps_n=1 frags_n=2 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=16 threads=64 cluster_blocks=1 shared_bytes=6144 arguments=a,w,out
// demand: cycle_us=0.000628931 sm_share=0.4 dram_us=0.283077 l2_scale=0.286 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=7 cluster_blocks=1 tensor_us=0.0291271 consumer_warps=2 loader_warps=2 stages=2 instructions=8 chains=2 shared_read_bytes=4096 landing_bytes=3072 l2_bytes=3120 narrowest_panel_bytes=64 register_vectors=6 register_waits=1 unroll=1 outputs=512 output_bytes=1024 staged_bytes=3072 store_instructions=2 is_staged=1 register_headroom=191 tile_m=32 tile_n=16 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=8.3255 bound=memory registers=64 shared_bytes=6144 threads=64 blocks=16 blocks_per_sm=10 occupancy=0.0625 waves=0.04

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

__device__ __forceinline__ void load_global_uint32x4(uint* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0; into[1] = 0; into[2] = 0; into[3] = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]; }" : "+r"(into[0]), "+r"(into[1]), "+r"(into[2]), "+r"(into[3]) : "l"(buffer + offset), "r"((int)valid));
}

__device__ __forceinline__ void store_shared_uint32x4(int address, const uint* values) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :  : "r"(address), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

__device__ __forceinline__ void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" :  : "r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ void ldmatrix_x2(uint* into, int address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(into[0]), "=r"(into[1]) : "r"(address) : "memory");
}

__device__ __forceinline__ void mma_sync(float* c, const uint* a, const uint* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]) : "memory");
}

__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value) :  : "memory");
  return value;
}

__device__ __forceinline__ void store_shared_float32x2(int address, const float* values) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" :  : "r"(address), "f"(values[0]), "f"(values[1]) : "memory");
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
  int band = (((int)blockIdx.x) >> 2);
  int band_1 = (((int)blockIdx.x) & 3);
  int unit_row = (warp * 16);
  alignas(64) float sums_ptr[8];
  #pragma unroll
  for (int register_1 = 0; register_1 < 8; ++register_1) {
    sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
  }
  alignas(64) uint held_a_ptr[8];
  #pragma unroll
  for (int turn = 0; turn < 2; ++turn) {
    int line = ((((int)threadIdx.x) >> 2) + (turn * 16));
    int position = ((band * 32) + line);
    bool inside = (position < 100);
    int position_1 = ((((int)threadIdx.x) & 3) * 8);
    load_global_uint32x4((&(held_a_ptr[(turn * 4)])), a_data, (((position * 200) + position_1) * 2), inside);
  }
  alignas(64) uint held_b_ptr[4];
  int line_1 = (((int)threadIdx.x) >> 2);
  int position_2 = ((band_1 * 16) + line_1);
  bool inside_1 = (position_2 < 56);
  int position_3 = ((((int)threadIdx.x) & 3) * 8);
  load_global_uint32x4((&(held_b_ptr[0])), w_data, (((position_2 * 200) + position_3) * 2), inside_1);
  #pragma unroll
  for (int turn_1 = 0; turn_1 < 2; ++turn_1) {
    int line_2 = ((((int)threadIdx.x) >> 2) + (turn_1 * 16));
    store_shared_uint32x4((shared + ((line_2 * 64) + (((((int)threadIdx.x) & 3) * 16) ^ (((line_2 & 7) >> 1) * 16)))), (&(held_a_ptr[(turn_1 * 4)])));
  }
  int line_3 = (((int)threadIdx.x) >> 2);
  store_shared_uint32x4(((shared + 4096) + ((line_3 * 64) + (((((int)threadIdx.x) & 3) * 16) ^ (((line_3 & 7) >> 1) * 16)))), (&(held_b_ptr[0])));
  #pragma unroll 1
  for (int step = 0; step < 7; ++step) {
    sync_threads(0, 64);
    alignas(64) uint held_a_ptr_1[8];
    if ((step + 1) < 7) {
      #pragma unroll
      for (int turn_2 = 0; turn_2 < 2; ++turn_2) {
        int line_4 = ((((int)threadIdx.x) >> 2) + (turn_2 * 16));
        int position_4 = ((band * 32) + line_4);
        bool inside_2 = (position_4 < 100);
        int position_5 = (((step + 1) * 32) + ((((int)threadIdx.x) & 3) * 8));
        bool inside_3 = (position_5 < 200);
        load_global_uint32x4((&(held_a_ptr_1[(turn_2 * 4)])), a_data, (((position_4 * 200) + position_5) * 2), (inside_2 && inside_3));
      }
    }
    alignas(64) uint held_b_ptr_1[4];
    if ((step + 1) < 7) {
      int line_5 = (((int)threadIdx.x) >> 2);
      int position_6 = ((band_1 * 16) + line_5);
      bool inside_4 = (position_6 < 56);
      int position_7 = (((step + 1) * 32) + ((((int)threadIdx.x) & 3) * 8));
      bool inside_5 = (position_7 < 200);
      load_global_uint32x4((&(held_b_ptr_1[0])), w_data, (((position_6 * 200) + position_7) * 2), (inside_4 && inside_5));
    }
    if ((step + 1) < 7) {
    }
    int stage_a = (shared + ((step & 1) * 2048));
    int stage_b = ((shared + 4096) + ((step & 1) * 1024));
    #pragma unroll
    for (int slab = 0; slab < 4; ++slab) {
      alignas(64) uint fragment_a_ptr[2];
      ldmatrix_x2((&(fragment_a_ptr[0])), (stage_a + ((((lane & 7) * 64) + (((slab * 8) * 2) ^ (((lane & 7) >> 1) * 16))) + ((unit_row + (((lane >> 3) & 1) * 8)) * 64))));
      alignas(64) uint fragment_b_ptr[2];
      ldmatrix_x2((&(fragment_b_ptr[0])), (stage_b + ((((lane & 7) * 64) + (((slab * 8) * 2) ^ (((lane & 7) >> 1) * 16))) + ((((lane >> 3) & 1) * 8) * 64))));
      #pragma unroll
      for (int across = 0; across < 2; ++across) {
        mma_sync((&(sums_ptr[(across * 4)])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[across])));
      }
    }
    if ((step + 1) < 7) {
      #pragma unroll
      for (int turn_3 = 0; turn_3 < 2; ++turn_3) {
        int line_6 = ((((int)threadIdx.x) >> 2) + (turn_3 * 16));
        store_shared_uint32x4(((shared + (((step + 1) & 1) * 2048)) + ((line_6 * 64) + (((((int)threadIdx.x) & 3) * 16) ^ (((line_6 & 7) >> 1) * 16)))), (&(held_a_ptr_1[(turn_3 * 4)])));
      }
      int line_7 = (((int)threadIdx.x) >> 2);
      store_shared_uint32x4((((shared + 4096) + (((step + 1) & 1) * 1024)) + ((line_7 * 64) + (((((int)threadIdx.x) & 3) * 16) ^ (((line_7 & 7) >> 1) * 16)))), (&(held_b_ptr_1[0])));
    }
  }
  int thread = opaque(((int)threadIdx.x));
  sync_threads(1, 64);
  #pragma unroll
  for (int across_1 = 0; across_1 < 2; ++across_1) {
    #pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      store_shared_float32x2((shared + (((unit_row + ((lane >> 2) + (pair * 8))) * 96) + (((across_1 * 8) + ((lane & 3) * 2)) * 4))), (&(sums_ptr[((across_1 * 4) + (pair * 2))])));
    }
  }
  sync_threads(1, 64);
  int line_8 = (thread >> 1);
  int position_8 = ((band * 32) + line_8);
  bool inside_6 = (position_8 < 100);
  int position_9 = ((band_1 * 16) + ((thread & 1) * 8));
  bool inside_7 = (position_9 < 56);
  if (inside_6 && inside_7) {
    alignas(64) float total_ptr[8];
    total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
    int address = (shared + ((line_8 * 96) + (((thread & 1) * 8) * 4)));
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
    int position_10 = ((band * 32) + line_8);
    bool inside_8 = (position_10 < 100);
    int position_11 = ((band_1 * 16) + ((thread & 1) * 8));
    bool inside_9 = (position_11 < 56);
    if (inside_8 && inside_9) {
      store_global_uint32_16_bytes(out_data, (((position_10 * 56) + position_11) * 2), (&(results_ptr[0])));
    }
  }
}
