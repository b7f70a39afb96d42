// dense:m=500,n=120,k=104,epilogue=bias on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x48x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none persistent=1 keep=none crews=2 registers=even tail_split=1 raster=1 store=tma unroll=1 stages=3
// launch: kernel=amos_main blocks=2 threads=288 cluster_blocks=1 shared_bytes=33856 arguments=a_map,w_map,out_map,bias
// map: buffer=a element_bytes=2 sizes=(104, 500) strides_bytes=(208,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=w element_bytes=2 sizes=(104, 120) strides_bytes=(208,) box=(32, 48) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=out element_bytes=2 sizes=(120, 500) strides_bytes=(240,) box=(16, 64) element_strides=(1, 1) swizzle_bytes=32
// demand: cycle_us=0.000569801 sm_share=1 is_outrun=1 dram_us=0.0830667 l2_scale=1 tiles_per_sm=12 mean_tiles_per_sm=12 resident=1 steps=4 persistent=1 cluster_blocks=1 tensor_us=0.00049152 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=3 instructions=2 chains=1 shared_read_bytes=7168 landing_bytes=7168 l2_bytes=6560 narrowest_panel_bytes=64 tma_copies=2 tma_lines=112 unroll=1 outputs=3072 output_bytes=6144 epilogue_instructions=96 epilogue_loads=1 is_tma_store=1 register_headroom=110 tile_m=64 tile_n=48 tile_k=32 raster=1 warps_k=1 waiting_crews=1
// estimate: latency_us=15.5666 bound=memory registers=58 shared_bytes=33856 threads=288 blocks=2 blocks_per_sm=1 occupancy=0.140625 waves=12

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

__device__ __forceinline__ void prefetch(const uchar* buffer, int64_t offset) {
  asm volatile("prefetch.global.L1 [%0];" :  : "l"(buffer + offset) : "memory");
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
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n48k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23}, %24, %25, p, 1, 1, 0, 0; }" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]), "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]), "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]), "+f"(c[22]), "+f"(c[23]) : "l"(*a), "l"(*b) : "memory");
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

__device__ __forceinline__ void load_global_uint32x1(uint* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.b32 {%0}, [%1]; }" : "+r"(into[0]) : "l"(buffer + offset), "r"((int)valid));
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

__device__ __forceinline__ void bulk_store_wait_2() {
  asm volatile("cp.async.bulk.wait_group.read 2;" :  :  : "memory");
}

__device__ __forceinline__ void stmatrix_x4(int address, const uint* values) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" :  : "r"(address), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

__device__ __forceinline__ void fence_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" :  :  : "memory");
}

__device__ __forceinline__ void tma_store_2d(int address, uint64_t map, int x0, int x1) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];" :  : "r"(address), "l"(map), "r"(x0), "r"(x1) : "memory");
}

__device__ __forceinline__ void bulk_store_commit() {
  asm volatile("cp.async.bulk.commit_group;" :  :  : "memory");
}

__device__ __forceinline__ void bulk_store_wait_0() {
  asm volatile("cp.async.bulk.wait_group.read 0;" :  :  : "memory");
}

extern "C" __global__ void __launch_bounds__(288, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, const __grid_constant__ TensorMap out_map, uchar* __restrict__ bias_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 8) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      #pragma unroll
      for (int stage = 0; stage < 3; ++stage) {
        mbarrier_init(((shared + 33792) + (stage * 8)), 1);
        mbarrier_init(((shared + 33792) + ((stage + 3) * 8)), 4);
      }
      mbarrier_init((shared + 33840), 4);
      mbarrier_init(((shared + 33840) + 8), 4);
      mbarrier_publish();
    }
  }
  sync_threads(0, 288);
  if (8 <= warp) {
    if (elect_one()) {
      #pragma unroll 1
      for (int round = 0; round < 12; ++round) {
        int tile = (((int)blockIdx.x) + (round * 2));
        int band = ((int)((((uint)tile) * (uint)11) >> (uint)5));
        int band_1 = ((int)(((uint)tile) - (((((uint)tile) * (uint)11) >> (uint)5) * (uint)3)));
        #pragma unroll 1
        for (int step = 0; step < 4; ++step) {
          int count = ((round * 4) + step);
          int stage_1 = ((int)(((uint)count) - (((((uint)count) * (uint)43) >> (uint)7) * (uint)3)));
          int full = ((shared + 33792) + (stage_1 * 8));
          mbarrier_wait(((shared + 33792) + ((stage_1 + 3) * 8)), ((((int)((((uint)count) * (uint)43) >> (uint)7)) & 1) ^ 1));
          mbarrier_expect(full, 7168);
          int position = (band * 64);
          int position_1 = (step * 32);
          tma_load_2d((shared + (stage_1 * 4096)), full, ((unsigned long long)(&(a_map))), position_1, position);
          int position_2 = (band_1 * 48);
          int position_3 = (step * 32);
          tma_load_2d(((shared + 12288) + (stage_1 * 3072)), full, ((unsigned long long)(&(w_map))), position_3, position_2);
        }
      }
    }
  } else {
    if ((((int)threadIdx.x) & 127) == 0) {
      prefetch_map(((unsigned long long)(&(out_map))));
    }
    #pragma unroll 1
    for (int round_1 = 0; round_1 < 6; ++round_1) {
      int tile_1 = (((int)blockIdx.x) + (((round_1 * 2) + (warp >> 2)) * 2));
      int band_2 = ((int)((((uint)tile_1) * (uint)11) >> (uint)5));
      int band_3 = ((int)(((uint)tile_1) - (((((uint)tile_1) * (uint)11) >> (uint)5) * (uint)3)));
      if ((((int)threadIdx.x) & 127) < 48) {
        int position_4 = ((band_3 * 48) + (((int)threadIdx.x) & 127));
        bool inside = (position_4 < 120);
        if (inside) {
          prefetch(bias_data, (position_4 * 2));
        }
      }
      alignas(64) float sums_ptr[24];
      #pragma unroll
      for (int register_1 = 0; register_1 < 24; ++register_1) {
        sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
      }
      #pragma unroll
      for (int register_2 = 0; register_2 < 24; ++register_2) {
        pin_float32((&(sums_ptr[register_2])));
      }
      mbarrier_wait(((shared + 33840) + ((warp >> 2) * 8)), ((((((round_1 * 2) + (warp >> 2)) + 4) - 1) >> 1) & 1));
      #pragma unroll 1
      for (int step_1 = 0; step_1 < 4; ++step_1) {
        int count_1 = ((((round_1 * 2) + (warp >> 2)) * 4) + step_1);
        int stage_2 = ((int)(((uint)count_1) - (((((uint)count_1) * (uint)43) >> (uint)7) * (uint)3)));
        mbarrier_wait(((shared + 33792) + (stage_2 * 8)), (((int)((((uint)count_1) * (uint)43) >> (uint)7)) & 1));
        int stage_a = (shared + (stage_2 * 4096));
        int stage_b = ((shared + 12288) + (stage_2 * 3072));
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
          int count_2 = ((((round_1 * 2) + (warp >> 2)) * 4) + (step_1 - 1));
          int stage_3 = ((int)(((uint)count_2) - (((((uint)count_2) * (uint)43) >> (uint)7) * (uint)3)));
          if (lane == 0) {
            mbarrier_arrive(((shared + 33792) + ((stage_3 + 3) * 8)));
          }
        }
      }
      if (lane == 0) {
        mbarrier_arrive(((shared + 33840) + ((((warp >> 2) + 1) & 1) * 8)));
      }
      wgmma_wait_0();
      #pragma unroll
      for (int register_3 = 0; register_3 < 24; ++register_3) {
        pin_float32((&(sums_ptr[register_3])));
      }
      int count_3 = ((((round_1 * 2) + (warp >> 2)) * 4) + 3);
      int stage_4 = ((int)(((uint)count_3) - (((((uint)count_3) * (uint)43) >> (uint)7) * (uint)3)));
      if (lane == 0) {
        mbarrier_arrive(((shared + 33792) + ((stage_4 + 3) * 8)));
      }
      bool leader = ((((int)threadIdx.x) & 127) == 0);
      #pragma unroll
      for (int piece = 0; piece < 3; ++piece) {
        alignas(64) uint results_ptr[4];
        #pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
          int position_5 = ((band_2 * 64) + (((warp & 3) * 16) + ((lane >> 2) + ((((piece * 4) + pair) & 1) * 8))));
          bool inside_1 = (position_5 < 500);
          int position_6 = ((band_3 * 48) + (((lane & 3) * 2) + ((((piece * 4) + pair) >> 1) * 8)));
          bool inside_2 = (position_6 < 120);
          int position_7 = ((band_2 * 64) + (((warp & 3) * 16) + ((lane >> 2) + ((((piece * 4) + pair) & 1) * 8))));
          bool inside_3 = (position_7 < 500);
          int position_8 = ((band_3 * 48) + ((((lane & 3) * 2) + ((((piece * 4) + pair) >> 1) * 8)) + 1));
          bool inside_4 = (position_8 < 120);
          alignas(64) uint loaded_ptr[1];
          load_global_uint32x1((&(loaded_ptr[0])), bias_data, (position_6 * 2), inside_2);
          float term = (sums_ptr[(((piece * 4) + pair) * 2)] + from_fp16(loaded_ptr[0]));
          float term_1 = (sums_ptr[((((piece * 4) + pair) * 2) + 1)] + from_fp16((loaded_ptr[0] >> (uint)16)));
          results_ptr[pair] = to_fp16_pair(term, term_1);
        }
        if (leader) {
          bulk_store_wait_2();
        }
        sync_threads(((((warp >> 2) * 2) + 1) + 1), 128);
        int buffer = (((shared + 21504) + ((warp >> 2) * 6144)) + (piece * 2048));
        stmatrix_x4((buffer + ((((lane & 7) * 32) + (((((lane >> 3) >> 1) * 8) * 2) ^ (((lane & 7) >> 2) * 16))) + ((((warp & 3) * 16) + (((lane >> 3) & 1) * 8)) * 32))), (&(results_ptr[0])));
        fence_proxy();
        sync_threads(((((warp >> 2) * 2) + 1) + 1), 128);
        if (leader) {
          int position_9 = (band_2 * 64);
          int position_10 = ((band_3 * 48) + (piece * 16));
          bool inside_5 = (position_10 < 120);
          if (inside_5) {
            tma_store_2d(buffer, ((unsigned long long)(&(out_map))), position_10, position_9);
          }
          bulk_store_commit();
        }
      }
    }
    if ((((int)threadIdx.x) & 127) == 0) {
      bulk_store_wait_0();
    }
  }
}
