// conv2d:n=2,c=32,h=7,w=8,k=32,r=3,s=3,stride=2,pad=1,dilation=2x1 on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x16x16 merge=1 mapping=i=n,p,q j=k k=r,s,c swap=1 warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=2 threads=160 cluster_blocks=1 shared_bytes=10272 arguments=w_map,x_map,out
// map: buffer=w element_bytes=2 sizes=(288, 32) strides_bytes=(576,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=x element_bytes=2 sizes=(32, 8, 7, 2) strides_bytes=(64, 512, 3584) box=(32, 16) element_strides=(1, 2, 2, 1) swizzle_bytes=64 lower_corner=(-1, -1) upper_corner=(-2, -3)
// demand: cycle_us=0.000569801 sm_share=0.0151515 is_outrun=1 dram_us=0.00904533 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=9 cluster_blocks=1 tensor_us=0.0108134 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=2 instructions=2 chains=1 shared_read_bytes=5120 landing_bytes=5120 l2_bytes=2816 narrowest_panel_bytes=64 tma_copies=2 tma_lines=80 im2col_lines=16 unroll=1 outputs=1024 output_bytes=2048 staged_bytes=4352 store_instructions=4 is_staged=1 register_headroom=213 tile_m=64 tile_n=16 tile_k=32 swap=1 raster=1 warps_k=1
// estimate: latency_us=5.38431 bound=memory registers=42 shared_bytes=10272 threads=160 blocks=2 blocks_per_sm=8 occupancy=0.078125 waves=0.00189394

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

__device__ __forceinline__ void tma_load_4d_im2col(int address, int barrier, uint64_t map, int x0, int x1, int x2, int x3, int offset0, int offset1) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5, %6}], [%1], {%7, %8};" :  : "r"(address), "r"(barrier), "l"(map), "r"(x0), "r"(x1), "r"(x2), "r"(x3), "h"((ushort)offset0), "h"((ushort)offset1) : "memory");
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
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, p, 1, 1, 0, 0; }" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]) : "l"(*a), "l"(*b) : "memory");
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

__device__ __forceinline__ void store_shared_float32x1(int address, const float* values) {
  asm volatile("st.shared.f32 [%0], {%1};" :  : "r"(address), "f"(values[0]) : "memory");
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

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap w_map, const __grid_constant__ TensorMap x_map, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(w_map))));
      prefetch_map(((unsigned long long)(&(x_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 10240) + (stage * 8)), 1);
        mbarrier_init(((shared + 10240) + ((stage + 2) * 8)), 4);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (4 <= warp) {
    if (elect_one()) {
      #pragma unroll 1
      for (int step = 0; step < 9; ++step) {
        int stage_1 = (step & 1);
        int full = ((shared + 10240) + (stage_1 * 8));
        mbarrier_wait(((shared + 10240) + ((stage_1 + 2) * 8)), (((step >> 1) & 1) ^ 1));
        mbarrier_expect(full, 5120);
        int position = (step * 32);
        int r_ = ((int)((((uint)(position >> 5)) * (uint)11) >> (uint)5));
        int s_ = ((int)(((uint)(position >> 5)) - (((((uint)(position >> 5)) * (uint)11) >> (uint)5) * (uint)3)));
        int c_ = (position & 31);
        tma_load_2d((shared + (stage_1 * 4096)), full, ((unsigned long long)(&(w_map))), (((r_ * 96) + (s_ * 32)) + c_), 0);
        int position_1 = (((int)blockIdx.x) * 16);
        int n_ = ((int)((((uint)(position_1 >> 2)) * (uint)3) >> (uint)3));
        int p_ = ((int)(((uint)(position_1 >> 2)) - (((((uint)(position_1 >> 2)) * (uint)3) >> (uint)3) * (uint)3)));
        int q_ = (position_1 & 3);
        int position_2 = (step * 32);
        int r__1 = ((int)((((uint)(position_2 >> 5)) * (uint)11) >> (uint)5));
        int s__1 = ((int)(((uint)(position_2 >> 5)) - (((((uint)(position_2 >> 5)) * (uint)11) >> (uint)5) * (uint)3)));
        int c__1 = (position_2 & 31);
        tma_load_4d_im2col(((shared + 8192) + (stage_1 * 1024)), full, ((unsigned long long)(&(x_map))), c__1, ((q_ * 2) + -1), ((p_ * 2) + -1), n_, s__1, (r__1 * 2));
      }
    }
  } else {
    alignas(64) float sums_ptr[8];
    #pragma unroll
    for (int register_1 = 0; register_1 < 8; ++register_1) {
      sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll
    for (int register_2 = 0; register_2 < 8; ++register_2) {
      pin_float32((&(sums_ptr[register_2])));
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 9; ++step_1) {
      int stage_2 = (step_1 & 1);
      mbarrier_wait(((shared + 10240) + (stage_2 * 8)), ((step_1 >> 1) & 1));
      int stage_a = (shared + (stage_2 * 4096));
      int stage_b = ((shared + 8192) + (stage_2 * 1024));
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
        int count = (step_1 - 1);
        int stage_3 = (count & 1);
        if (lane == 0) {
          mbarrier_arrive(((shared + 10240) + ((stage_3 + 2) * 8)));
        }
      }
    }
    wgmma_wait_0();
    #pragma unroll
    for (int register_3 = 0; register_3 < 8; ++register_3) {
      pin_float32((&(sums_ptr[register_3])));
    }
    sync_threads(1, 128);
    #pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      store_shared_float32x1((shared + (((((lane & 3) * 2) + ((pair >> 1) * 8)) * 272) + (((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 4))), (&(sums_ptr[(pair * 2)])));
      store_shared_float32x1((shared + ((((((lane & 3) * 2) + ((pair >> 1) * 8)) + 1) * 272) + (((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 4))), (&(sums_ptr[((pair * 2) + 1)])));
    }
    sync_threads(1, 128);
    int line = (((int)threadIdx.x) >> 3);
    int position_3 = ((((int)threadIdx.x) & 7) * 8);
    bool inside = (position_3 < 32);
    int position_4 = ((((int)blockIdx.x) * 16) + line);
    int n__1 = ((int)((((uint)(position_4 >> 2)) * (uint)3) >> (uint)3));
    int p__1 = ((int)(((uint)(position_4 >> 2)) - (((((uint)(position_4 >> 2)) * (uint)3) >> (uint)3) * (uint)3)));
    int q__1 = (position_4 & 3);
    bool inside_1 = (position_4 < 24);
    if (inside && inside_1) {
      alignas(64) float total_ptr[8];
      total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
      int address = (shared + ((line * 272) + (((((int)threadIdx.x) & 7) * 8) * 4)));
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
      int position_5 = ((((int)threadIdx.x) & 7) * 8);
      bool inside_2 = (position_5 < 32);
      int position_6 = ((((int)blockIdx.x) * 16) + line);
      int n__2 = ((int)((((uint)(position_6 >> 2)) * (uint)3) >> (uint)3));
      int p__2 = ((int)(((uint)(position_6 >> 2)) - (((((uint)(position_6 >> 2)) * (uint)3) >> (uint)3) * (uint)3)));
      int q__2 = (position_6 & 3);
      bool inside_3 = (position_6 < 24);
      if (inside_2 && inside_3) {
        store_global_uint32_16_bytes(out_data, ((((position_5 + (n__2 * 384)) + (p__2 * 128)) + (q__2 * 32)) * 2), (&(results_ptr[0])));
      }
    }
  }
}
