// depthwise_conv2d:n=6,c=64,h=4,w=8,r=3,s=3,pad=1 on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=32 mapping=i=n,p,q j=- k=r,s warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 halo=1 box=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=4 split_k=1 split_mode=none multicast=none persistent=1 keep=b crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=2 threads=256 cluster_blocks=1 shared_bytes=40992 arguments=x_map,w,out
// map: buffer=x element_bytes=2 sizes=(32, 8, 6, 4, 2) strides_bytes=(128, 4096, 1024, 64) box=(32, 8, 2, 6, 1) element_strides=(1, 1, 1, 1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=1 is_outrun=1 dram_us=0.016768 l2_scale=1 tiles_per_sm=3 mean_tiles_per_sm=3 resident=1 steps=3 persistent=1 cluster_blocks=1 tensor_us=0.00098304 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=4 specialised=1 stages=2 instructions=6 chains=1 shared_read_bytes=18432 landing_bytes=8192 l2_bytes=12288 narrowest_panel_bytes=64 tma_copies=1 tma_lines=96 register_vectors=4 gathers=32 register_waits=0.333333 index_terms=3 unroll=1 outputs=2048 output_bytes=4096 staged_bytes=10240 store_instructions=8 is_staged=1 register_headroom=203 tile_m=64 tile_n=32 tile_k=96 raster=1 warps_k=1 keeps=1
// estimate: latency_us=7.49488 bound=memory registers=52 shared_bytes=40992 threads=256 blocks=2 blocks_per_sm=1 occupancy=0.125 waves=3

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

__device__ __forceinline__ uint load_element_16(const uchar* buffer, int64_t index, bool valid) {
  uint bits = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }" : "+r"(bits) : "l"(buffer + index * 2), "r"((int)valid));
  return bits;
}

__device__ __forceinline__ void mbarrier_wait(int barrier, int parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE; bra AGAIN; DONE: }" :  : "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ void mbarrier_expect(int barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :  : "r"(barrier), "r"(bytes) : "memory");
}

__device__ __forceinline__ void tma_load_5d(int address, int barrier, uint64_t map, int x0, int x1, int x2, int x3, int x4) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5, %6, %7}], [%1];" :  : "r"(address), "r"(barrier), "l"(map), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
}

__device__ __forceinline__ void store_shared_uint32x4(int address, const uint* values) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" :  : "r"(address), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

__device__ __forceinline__ void fence_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" :  :  : "memory");
}

__device__ __forceinline__ void sync_warp() {
  __syncwarp();
}

__device__ __forceinline__ void mbarrier_arrive(int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :  : "r"(barrier) : "memory");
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

__device__ __forceinline__ void wgmma_wait_0() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" :  :  : "memory");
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

extern "C" __global__ void __launch_bounds__(256, 1) amos_main(const __grid_constant__ TensorMap x_map, uchar* __restrict__ w_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(x_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 40960) + (stage * 8)), 5);
        mbarrier_init(((shared + 40960) + ((stage + 2) * 8)), 4);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 256);
  if (4 <= warp) {
    #pragma unroll 1
    for (int round = 0; round < 3; ++round) {
      int tile = (((int)blockIdx.x) + (round * 2));
      int position = (tile & 1);
      int tile_row = (tile >> 1);
      #pragma unroll 1
      for (int step = 0; step < 3; ++step) {
        int count = ((round * 3) + step);
        int stage_1 = (count & 1);
        int full = ((shared + 40960) + (stage_1 * 8));
        alignas(64) uint held_b_ptr[12];
        if (round == 0) {
          #pragma unroll
          for (int turn = 0; turn < 3; ++turn) {
            int item = ((((int)threadIdx.x) - 128) + (turn * 128));
            int line = ((int)((((uint)item) * (uint)171) >> (uint)11));
            #pragma unroll
            for (int word = 0; word < 4; ++word) {
              int position_1 = (((((int)(((uint)item) - (((((uint)item) * (uint)171) >> (uint)11) * (uint)12))) * 8) + (word * 2)) >> 5);
              int position_2 = ((step * 32) + (((((int)(((uint)item) - (((((uint)item) * (uint)171) >> (uint)11) * (uint)12))) * 8) + (word * 2)) & 31));
              int s_ = (position_2 >> 5);
              int k_in_ = (position_2 & 31);
              int position_3 = (((((int)(((uint)item) - (((((uint)item) * (uint)171) >> (uint)11) * (uint)12))) * 8) + ((word * 2) + 1)) >> 5);
              int position_4 = ((step * 32) + (((((int)(((uint)item) - (((((uint)item) * (uint)171) >> (uint)11) * (uint)12))) * 8) + ((word * 2) + 1)) & 31));
              int s__1 = (position_4 >> 5);
              int k_in__1 = (position_4 & 31);
              uint bits = load_element_16(w_data, ((((position * 288) + (line * 9)) + (position_1 * 3)) + s_), (line == k_in_));
              uint bits_1 = load_element_16(w_data, ((((position * 288) + (line * 9)) + (position_3 * 3)) + s__1), (line == k_in__1));
              held_b_ptr[((turn * 4) + word)] = (bits | (bits_1 << (uint)16));
            }
          }
        }
        mbarrier_wait(((shared + 40960) + ((stage_1 + 2) * 8)), (((count >> 1) & 1) ^ 1));
        if (((int)threadIdx.x) == 128) {
          mbarrier_expect(full, 6144);
          int position_5 = (tile_row * 2);
          int position_6 = (step * 32);
          int s__2 = (position_6 >> 5);
          int k_in__2 = (position_6 & 31);
          tma_load_5d((shared + (stage_1 * 6144)), full, ((unsigned long long)(&(x_map))), k_in__2, (s__2 + -1), position_5, -1, position);
        }
        if (round == 0) {
          #pragma unroll
          for (int turn_1 = 0; turn_1 < 3; ++turn_1) {
            int item_1 = ((((int)threadIdx.x) - 128) + (turn_1 * 128));
            int line_1 = ((int)((((uint)item_1) * (uint)171) >> (uint)11));
            store_shared_uint32x4((((shared + 12288) + (step * 6144)) + (((line_1 * 64) + (((((int)(((uint)item_1) - (((((uint)item_1) * (uint)171) >> (uint)11) * (uint)12))) * 16) & 63) ^ (((line_1 & 7) >> 1) * 16))) + (((((int)(((uint)item_1) - (((((uint)item_1) * (uint)171) >> (uint)11) * (uint)12))) * 16) >> 6) * 2048))), (&(held_b_ptr[(turn_1 * 4)])));
          }
        }
        fence_proxy();
        sync_warp();
        if (lane == 0) {
          mbarrier_arrive(full);
        }
      }
    }
  } else {
    #pragma unroll 1
    for (int round_1 = 0; round_1 < 3; ++round_1) {
      int tile_1 = (((int)blockIdx.x) + (round_1 * 2));
      int position_7 = (tile_1 & 1);
      int tile_row_1 = (tile_1 >> 1);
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
      for (int step_1 = 0; step_1 < 3; ++step_1) {
        int count_1 = ((round_1 * 3) + step_1);
        int stage_2 = (count_1 & 1);
        mbarrier_wait(((shared + 40960) + (stage_2 * 8)), ((count_1 >> 1) & 1));
        int stage_a = (shared + (stage_2 * 6144));
        int stage_b = ((shared + 12288) + (step_1 * 6144));
        wgmma_fence();
        #pragma unroll
        for (int slab = 0; slab < 6; ++slab) {
          alignas(64) uint64_t fragment_a_ptr[1];
          wgmma_describe((&(fragment_a_ptr[0])), stage_a, ((((slab * 16) * 2) & 63) + ((((slab * 16) * 2) >> 6) * 1024)), 65536, -2147483616);
          alignas(64) uint64_t fragment_b_ptr[1];
          wgmma_describe((&(fragment_b_ptr[0])), stage_b, ((((slab * 16) * 2) & 63) + ((((slab * 16) * 2) >> 6) * 2048)), 65536, -2147483616);
          wgmma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
        }
        wgmma_commit();
        wgmma_wait_1();
        if (1 <= step_1) {
          int count_2 = ((round_1 * 3) + (step_1 - 1));
          int stage_3 = (count_2 & 1);
          if (lane == 0) {
            mbarrier_arrive(((shared + 40960) + ((stage_3 + 2) * 8)));
          }
        }
      }
      wgmma_wait_0();
      #pragma unroll
      for (int register_3 = 0; register_3 < 16; ++register_3) {
        pin_float32((&(sums_ptr[register_3])));
      }
      int count_3 = ((round_1 * 3) + 2);
      int stage_4 = (count_3 & 1);
      if (lane == 0) {
        mbarrier_arrive(((shared + 40960) + ((stage_4 + 2) * 8)));
      }
      sync_threads(1, 128);
      #pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        store_shared_float32x2(((shared + 30720) + ((((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 160) + ((((lane & 3) * 2) + ((pair >> 1) * 8)) * 4))), (&(sums_ptr[(pair * 2)])));
      }
      sync_threads(1, 128);
      #pragma unroll 4
      for (int turn_2 = 0; turn_2 < 2; ++turn_2) {
        int line_2 = ((((int)threadIdx.x) >> 2) + (turn_2 * 32));
        int position_8 = ((line_2 >> 3) >> 1);
        int position_9 = ((tile_row_1 * 2) + ((line_2 >> 3) & 1));
        int position_10 = (line_2 & 7);
        int position_11 = ((((int)threadIdx.x) & 3) * 8);
        alignas(64) float total_ptr[8];
        total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
        int address = ((shared + 30720) + ((line_2 * 160) + (((((int)threadIdx.x) & 3) * 8) * 4)));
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
        uint word_1 = to_fp16_pair(total_ptr[0], total_ptr[1]);
        uint word_2 = to_fp16_pair(total_ptr[2], total_ptr[3]);
        uint word_3 = to_fp16_pair(total_ptr[4], total_ptr[5]);
        uint word_4 = to_fp16_pair(total_ptr[6], total_ptr[7]);
        alignas(64) uint results_ptr[4];
        results_ptr[0] = word_1;
        results_ptr[1] = word_2;
        results_ptr[2] = word_3;
        results_ptr[3] = word_4;
        int position_12 = ((line_2 >> 3) >> 1);
        int position_13 = ((tile_row_1 * 2) + ((line_2 >> 3) & 1));
        int position_14 = (line_2 & 7);
        int position_15 = ((((int)threadIdx.x) & 3) * 8);
        store_global_uint32_16_bytes(out_data, ((((((position_7 * 32) + (position_12 * 512)) + (position_13 * 2048)) + (position_14 * 64)) + position_15) * 2), (&(results_ptr[0])));
      }
    }
  }
}
