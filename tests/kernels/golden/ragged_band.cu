// dense:m=420,n=90,k=40 on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none persistent=1 keep=none crews=1 registers=even tail_split=1 raster=4 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=2 threads=160 cluster_blocks=1 shared_bytes=22560 arguments=a_map,w_map,out
// map: buffer=a element_bytes=2 sizes=(40, 420) strides_bytes=(80,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=w element_bytes=2 sizes=(40, 90) strides_bytes=(80,) box=(32, 32) element_strides=(1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=1 is_outrun=1 dram_us=0.0388 l2_scale=1 tiles_per_sm=11 mean_tiles_per_sm=10.5 resident=1 steps=2 persistent=1 cluster_blocks=1 tensor_us=0.00032768 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=2 instructions=2 chains=1 shared_read_bytes=6144 landing_bytes=6144 l2_bytes=5760 narrowest_panel_bytes=64 tma_copies=2 tma_lines=96 unroll=1 outputs=2048 output_bytes=4096 staged_bytes=10240 store_instructions=32 is_staged=1 register_headroom=205 tile_m=64 tile_n=32 tile_k=32 raster=4 warps_k=1
// estimate: latency_us=14.462 bound=memory registers=50 shared_bytes=22560 threads=160 blocks=2 blocks_per_sm=1 occupancy=0.078125 waves=10.5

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

__device__ __forceinline__ bool elect_one() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected) :  : "memory");
  return elected;
}

__device__ __forceinline__ void prefetch_map(uint64_t map) {
  asm volatile("prefetch.tensormap [%0];" :  : "l"(map) : "memory");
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

__device__ __forceinline__ void mbarrier_wait(int barrier, int parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE; bra AGAIN; DONE: }" :  : "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ void mbarrier_expect(int barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :  : "r"(barrier), "r"(bytes) : "memory");
}

__device__ __forceinline__ void tma_load_2d(int address, int barrier, uint64_t map, int x0, int x1) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4}], [%1];" :  : "r"(address), "r"(barrier), "l"(map), "r"(x0), "r"(x1) : "memory");
}

__device__ __forceinline__ void pin_float32(float* value) {
  asm volatile("" : "+f"(*value) :  : "memory");
}

__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" :  :  : "memory");
}

__device__ __forceinline__ void wgmma_describe(uint64_t* into, uint tile, uint offset, int low_fields, int high_fields) {
  uint low = (low_fields | tile >> 4 & 0x3fff) + (offset >> 4);
  asm("mov.b64 %0, {%1, %2};" : "=l"(*into) : "r"(low), "r"(high_fields));
}

__device__ __forceinline__ void wgmma(float* c, const uint64_t* a, const uint64_t* b) {
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, p, 1, 1, 0, 0; }" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]), "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]), "+f"(c[15]) : "l"(*a), "l"(*b) : "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" :  :  : "memory");
}

__device__ __forceinline__ void wgmma_wait_1() {
  asm volatile("wgmma.wait_group.sync.aligned 1;" :  :  : "memory");
}

__device__ __forceinline__ void mbarrier_arrive(int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :  : "r"(barrier) : "memory");
}

__device__ __forceinline__ void wgmma_wait_0() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" :  :  : "memory");
}

__device__ __forceinline__ void store_shared_float32x2(int address, const float* values) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" :  : "r"(address), "f"(values[0]), "f"(values[1]) : "memory");
}

__device__ __forceinline__ void load_shared_float32x2(float* into, int address) {
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(into[0]), "=f"(into[1]) : "r"(address) : "memory");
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

__device__ __forceinline__ void store_global_uint32_4_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.b32 [%0], %1;" :  : "l"(buffer + offset), "r"(values[0]) : "memory");
}

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 22528) + (stage * 8)), 1);
        mbarrier_init(((shared + 22528) + ((stage + 2) * 8)), 4);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (4 <= warp) {
    if (elect_one()) {
      int rounds = ((22 - ((int)blockIdx.x)) >> 1);
      #pragma unroll 1
      for (int round = 0; round < rounds; ++round) {
        int tile = (((int)blockIdx.x) + (round * 2));
        int band = ((int)((((uint)tile) * (uint)11) >> (uint)7));
        int band_1 = ((int)(((uint)tile) - (((((uint)tile) * (uint)11) >> (uint)7) * (uint)12)));
        bool is_whole = (band < 1);
        int tile_row = ((band * 4) + (is_whole ? (band_1 & 3) : ((int)(((uint)band_1) - (((((uint)band_1) * (uint)11) >> (uint)5) * (uint)3)))));
        int tile_column = (is_whole ? (band_1 >> 2) : ((int)((((uint)band_1) * (uint)11) >> (uint)5)));
        #pragma unroll 1
        for (int step = 0; step < 2; ++step) {
          int count = ((round * 2) + step);
          int stage_1 = (count & 1);
          int full = ((shared + 22528) + (stage_1 * 8));
          mbarrier_wait(((shared + 22528) + ((stage_1 + 2) * 8)), (((count >> 1) & 1) ^ 1));
          mbarrier_expect(full, 6144);
          int position = (tile_row * 64);
          int position_1 = (step * 32);
          tma_load_2d((shared + (stage_1 * 4096)), full, ((unsigned long long)(&(a_map))), position_1, position);
          int position_2 = (tile_column * 32);
          int position_3 = (step * 32);
          tma_load_2d(((shared + 8192) + (stage_1 * 2048)), full, ((unsigned long long)(&(w_map))), position_3, position_2);
        }
      }
    }
  } else {
    int rounds_1 = ((22 - ((int)blockIdx.x)) >> 1);
    #pragma unroll 1
    for (int round_1 = 0; round_1 < rounds_1; ++round_1) {
      int tile_1 = (((int)blockIdx.x) + (round_1 * 2));
      int band_2 = ((int)((((uint)tile_1) * (uint)11) >> (uint)7));
      int band_3 = ((int)(((uint)tile_1) - (((((uint)tile_1) * (uint)11) >> (uint)7) * (uint)12)));
      bool is_whole_1 = (band_2 < 1);
      int tile_row_1 = ((band_2 * 4) + (is_whole_1 ? (band_3 & 3) : ((int)(((uint)band_3) - (((((uint)band_3) * (uint)11) >> (uint)5) * (uint)3)))));
      int tile_column_1 = (is_whole_1 ? (band_3 >> 2) : ((int)((((uint)band_3) * (uint)11) >> (uint)5)));
      alignas(64) float sums_ptr[16];
      #pragma unroll
      for (int register_1 = 0; register_1 < 16; ++register_1) {
        sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
      }
      #pragma unroll
      for (int register_2 = 0; register_2 < 16; ++register_2) {
        pin_float32((&(sums_ptr[register_2])));
      }
      #pragma unroll 1
      for (int step_1 = 0; step_1 < 2; ++step_1) {
        int count_1 = ((round_1 * 2) + step_1);
        int stage_2 = (count_1 & 1);
        mbarrier_wait(((shared + 22528) + (stage_2 * 8)), ((count_1 >> 1) & 1));
        int stage_a = (shared + (stage_2 * 4096));
        int stage_b = ((shared + 8192) + (stage_2 * 2048));
        wgmma_fence();
        #pragma unroll
        for (int slab = 0; slab < 2; ++slab) {
          alignas(64) uint64_t fragment_a_ptr[1];
          wgmma_describe((&(fragment_a_ptr[0])), stage_a, ((slab * 16) * 2), 65536, -2147483616);
          alignas(64) uint64_t fragment_b_ptr[1];
          wgmma_describe((&(fragment_b_ptr[0])), stage_b, ((slab * 16) * 2), 65536, -2147483616);
          wgmma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
        }
        wgmma_commit();
        wgmma_wait_1();
        if (1 <= step_1) {
          int count_2 = (round_1 * 2);
          int stage_3 = (count_2 & 1);
          if (lane == 0) {
            mbarrier_arrive(((shared + 22528) + ((stage_3 + 2) * 8)));
          }
        }
      }
      wgmma_wait_0();
      #pragma unroll
      for (int register_3 = 0; register_3 < 16; ++register_3) {
        pin_float32((&(sums_ptr[register_3])));
      }
      int count_3 = ((round_1 * 2) + 1);
      int stage_4 = (count_3 & 1);
      if (lane == 0) {
        mbarrier_arrive(((shared + 22528) + ((stage_4 + 2) * 8)));
      }
      sync_threads(1, 128);
      #pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        store_shared_float32x2(((shared + 12288) + ((((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 160) + ((((lane & 3) * 2) + ((pair >> 1) * 8)) * 4))), (&(sums_ptr[(pair * 2)])));
      }
      sync_threads(1, 128);
      #pragma unroll 4
      for (int turn = 0; turn < 8; ++turn) {
        int line = ((((int)threadIdx.x) >> 4) + (turn * 8));
        int position_4 = ((tile_row_1 * 64) + line);
        bool inside = (position_4 < 420);
        int position_5 = ((tile_column_1 * 32) + ((((int)threadIdx.x) & 15) * 2));
        bool inside_1 = (position_5 < 90);
        if (inside && inside_1) {
          alignas(64) float total_ptr[2];
          total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
          total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
          int address = ((shared + 12288) + ((line * 160) + (((((int)threadIdx.x) & 15) * 2) * 4)));
          alignas(64) float part_ptr[2];
          load_shared_float32x2((&(part_ptr[0])), address);
          total_ptr[0] = (total_ptr[0] + part_ptr[0]);
          total_ptr[1] = (total_ptr[1] + part_ptr[1]);
          uint word = to_fp16_pair(total_ptr[0], total_ptr[1]);
          alignas(64) uint results_ptr[1];
          results_ptr[0] = word;
          int position_6 = ((tile_row_1 * 64) + line);
          bool inside_2 = (position_6 < 420);
          int position_7 = ((tile_column_1 * 32) + ((((int)threadIdx.x) & 15) * 2));
          bool inside_3 = (position_7 < 90);
          if (inside_2 && inside_3) {
            store_global_uint32_4_bytes(out_data, (((position_6 * 90) + position_7) * 2), (&(results_ptr[0])));
          }
        }
      }
    }
  }
}
