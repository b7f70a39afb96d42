// dense:m=40,n=40,k=101 on H100
// schedule: intrinsic=wmma_fp16_fp32 shape=16x16x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=2 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 vector_bytes=16 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=3
// launch: kernel=amos_main blocks=6 threads=64 cluster_blocks=1 shared_bytes=9216 arguments=a,w,out
// demand: cycle_us=0.000569801 sm_share=0.0454545 is_outrun=1 dram_us=0.00645333 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=4 cluster_blocks=1 tensor_us=0.00540672 is_wmma=1 is_dense_instruction=1 consumer_warps=2 loader_warps=2 stages=3 instructions=2 chains=1 shared_read_bytes=16384 landing_bytes=3072 l2_bytes=2666.67 narrowest_panel_bytes=64 register_vectors=6 gathers=48 register_waits=1 unroll=1 outputs=512 output_bytes=1024 staged_bytes=2560 store_instructions=2 is_staged=1 register_headroom=187 tile_m=16 tile_n=32 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=5.10821 bound=launch registers=68 shared_bytes=9216 threads=64 blocks=6 blocks_per_sm=14 occupancy=0.03125 waves=0.00324675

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

__device__ __forceinline__ uint load_element_16(const uchar* buffer, int64_t index, bool valid) {
  uint bits = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }" : "+r"(bits) : "l"(buffer + index * 2), "r"((int)valid));
  return bits;
}

__device__ __forceinline__ void store_shared_uint32x4(int address, const uint* values) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :  : "r"(address), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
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
  for (int early_step = 0; early_step < 2; ++early_step) {
    alignas(64) uint held_a_ptr[4];
    int line = (((int)threadIdx.x) >> 2);
    #pragma unroll
    for (int word = 0; word < 4; ++word) {
      int position = ((band * 16) + line);
      bool inside = (position < 40);
      int position_1 = ((early_step * 32) + (((((int)threadIdx.x) & 3) * 8) + (word * 2)));
      int position_2 = ((band * 16) + line);
      bool inside_1 = (position_2 < 40);
      int position_3 = ((early_step * 32) + (((((int)threadIdx.x) & 3) * 8) + ((word * 2) + 1)));
      uint bits = load_element_16(a_data, ((position * 101) + position_1), inside);
      uint bits_1 = load_element_16(a_data, ((position_2 * 101) + position_3), inside_1);
      held_a_ptr[word] = (bits | (bits_1 << (uint)16));
    }
    alignas(64) uint held_b_ptr[8];
    #pragma unroll
    for (int turn = 0; turn < 2; ++turn) {
      int line_1 = ((((int)threadIdx.x) >> 2) + (turn * 16));
      #pragma unroll
      for (int word_1 = 0; word_1 < 4; ++word_1) {
        int position_4 = ((band_1 * 32) + line_1);
        bool inside_2 = (position_4 < 40);
        int position_5 = ((early_step * 32) + (((((int)threadIdx.x) & 3) * 8) + (word_1 * 2)));
        int position_6 = ((band_1 * 32) + line_1);
        bool inside_3 = (position_6 < 40);
        int position_7 = ((early_step * 32) + (((((int)threadIdx.x) & 3) * 8) + ((word_1 * 2) + 1)));
        uint bits_2 = load_element_16(w_data, ((position_4 * 101) + position_5), inside_2);
        uint bits_3 = load_element_16(w_data, ((position_6 * 101) + position_7), inside_3);
        held_b_ptr[((turn * 4) + word_1)] = (bits_2 | (bits_3 << (uint)16));
      }
    }
    int line_2 = (((int)threadIdx.x) >> 2);
    store_shared_uint32x4(((shared + (early_step * 1024)) + ((line_2 * 64) + ((((int)threadIdx.x) & 3) * 16))), (&(held_a_ptr[0])));
    #pragma unroll
    for (int turn_1 = 0; turn_1 < 2; ++turn_1) {
      int line_3 = ((((int)threadIdx.x) >> 2) + (turn_1 * 16));
      store_shared_uint32x4((((shared + 3072) + (early_step * 2048)) + ((line_3 * 64) + ((((int)threadIdx.x) & 3) * 16))), (&(held_b_ptr[(turn_1 * 4)])));
    }
  }
  #pragma unroll 1
  for (int step = 0; step < 4; ++step) {
    sync_threads(0, 64);
    alignas(64) uint held_a_ptr_1[4];
    if ((step + 2) < 4) {
      int line_4 = (((int)threadIdx.x) >> 2);
      #pragma unroll
      for (int word_2 = 0; word_2 < 4; ++word_2) {
        int position_8 = ((band * 16) + line_4);
        bool inside_4 = (position_8 < 40);
        int position_9 = (((step + 2) * 32) + (((((int)threadIdx.x) & 3) * 8) + (word_2 * 2)));
        bool inside_5 = (position_9 < 101);
        int position_10 = ((band * 16) + line_4);
        bool inside_6 = (position_10 < 40);
        int position_11 = (((step + 2) * 32) + (((((int)threadIdx.x) & 3) * 8) + ((word_2 * 2) + 1)));
        bool inside_7 = (position_11 < 101);
        uint bits_4 = load_element_16(a_data, ((position_8 * 101) + position_9), (inside_4 && inside_5));
        uint bits_5 = load_element_16(a_data, ((position_10 * 101) + position_11), (inside_6 && inside_7));
        held_a_ptr_1[word_2] = (bits_4 | (bits_5 << (uint)16));
      }
    }
    alignas(64) uint held_b_ptr_1[8];
    if ((step + 2) < 4) {
      #pragma unroll
      for (int turn_2 = 0; turn_2 < 2; ++turn_2) {
        int line_5 = ((((int)threadIdx.x) >> 2) + (turn_2 * 16));
        #pragma unroll
        for (int word_3 = 0; word_3 < 4; ++word_3) {
          int position_12 = ((band_1 * 32) + line_5);
          bool inside_8 = (position_12 < 40);
          int position_13 = (((step + 2) * 32) + (((((int)threadIdx.x) & 3) * 8) + (word_3 * 2)));
          bool inside_9 = (position_13 < 101);
          int position_14 = ((band_1 * 32) + line_5);
          bool inside_10 = (position_14 < 40);
          int position_15 = (((step + 2) * 32) + (((((int)threadIdx.x) & 3) * 8) + ((word_3 * 2) + 1)));
          bool inside_11 = (position_15 < 101);
          uint bits_6 = load_element_16(w_data, ((position_12 * 101) + position_13), (inside_8 && inside_9));
          uint bits_7 = load_element_16(w_data, ((position_14 * 101) + position_15), (inside_10 && inside_11));
          held_b_ptr_1[((turn_2 * 4) + word_3)] = (bits_6 | (bits_7 << (uint)16));
        }
      }
    }
    if ((step + 2) < 4) {
    }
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
    if ((step + 2) < 4) {
      int line_6 = (((int)threadIdx.x) >> 2);
      store_shared_uint32x4(((shared + (((int)(((uint)(step + 2)) - (((((uint)(step + 2)) * (uint)3) >> (uint)3) * (uint)3))) * 1024)) + ((line_6 * 64) + ((((int)threadIdx.x) & 3) * 16))), (&(held_a_ptr_1[0])));
      #pragma unroll
      for (int turn_3 = 0; turn_3 < 2; ++turn_3) {
        int line_7 = ((((int)threadIdx.x) >> 2) + (turn_3 * 16));
        store_shared_uint32x4((((shared + 3072) + (((int)(((uint)(step + 2)) - (((((uint)(step + 2)) * (uint)3) >> (uint)3) * (uint)3))) * 2048)) + ((line_7 * 64) + ((((int)threadIdx.x) & 3) * 16))), (&(held_b_ptr_1[(turn_3 * 4)])));
      }
    }
  }
  int thread = opaque(((int)threadIdx.x));
  sync_threads(1, 64);
  wmma_store((shared + (unit_column * 4)), (&(sums_ptr[0])), 40);
  sync_threads(1, 64);
  int line_8 = (thread >> 2);
  int position_16 = ((band * 16) + line_8);
  bool inside_12 = (position_16 < 40);
  int position_17 = ((band_1 * 32) + ((thread & 3) * 8));
  bool inside_13 = (position_17 < 40);
  if (inside_12 && inside_13) {
    alignas(64) float total_ptr[8];
    total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
    total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
    int address = (shared + ((line_8 * 160) + (((thread & 3) * 8) * 4)));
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
    uint word_4 = to_fp16_pair(total_ptr[0], total_ptr[1]);
    uint word_5 = to_fp16_pair(total_ptr[2], total_ptr[3]);
    uint word_6 = to_fp16_pair(total_ptr[4], total_ptr[5]);
    uint word_7 = to_fp16_pair(total_ptr[6], total_ptr[7]);
    alignas(64) uint results_ptr[4];
    results_ptr[0] = word_4;
    results_ptr[1] = word_5;
    results_ptr[2] = word_6;
    results_ptr[3] = word_7;
    int position_18 = ((band * 16) + line_8);
    bool inside_14 = (position_18 < 40);
    int position_19 = ((band_1 * 32) + ((thread & 3) * 8));
    bool inside_15 = (position_19 < 40);
    if (inside_14 && inside_15) {
      store_global_uint32_16_bytes(out_data, (((position_18 * 40) + position_19) * 2), (&(results_ptr[0])));
    }
  }
}
