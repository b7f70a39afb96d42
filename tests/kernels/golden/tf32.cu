// dense:m=100,n=56,k=200 on H100
// schedule: intrinsic=wgmma_tf32_fp32 shape=64x8x8 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=8 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=tma unroll=1 stages=1
// launch: kernel=amos_main blocks=14 threads=160 cluster_blocks=1 shared_bytes=3088 arguments=a_map,w_map,out_map
// map: buffer=a element_bytes=4 sizes=(200, 100) strides_bytes=(800,) box=(8, 64) element_strides=(1, 1) swizzle_bytes=32 rounds_to_tf32=True
// map: buffer=w element_bytes=4 sizes=(200, 56) strides_bytes=(800,) box=(8, 8) element_strides=(1, 1) swizzle_bytes=32 rounds_to_tf32=True
// map: buffer=out element_bytes=4 sizes=(56, 100) strides_bytes=(224,) box=(8, 64) element_strides=(1, 1) swizzle_bytes=32
// demand: cycle_us=0.000569801 sm_share=0.106061 is_outrun=1 dram_us=0.0490667 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=25 cluster_blocks=1 tensor_us=0.00270336 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=1 instructions=1 chains=1 shared_read_bytes=2304 landing_bytes=2304 l2_bytes=1856 narrowest_panel_bytes=32 tma_copies=2 tma_lines=72 unroll=1 outputs=512 output_bytes=2048 is_tma_store=1 register_headroom=217 tile_m=64 tile_n=8 tile_k=8 raster=1 warps_k=1
// estimate: latency_us=19.3705 bound=memory registers=38 shared_bytes=3088 threads=160 blocks=14 blocks_per_sm=9 occupancy=0.078125 waves=0.0117845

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
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%0, %1, %2, %3}, %4, %5, p, 1, 1; }" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "l"(*a), "l"(*b) : "memory");
}

__device__ __forceinline__ void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" :  :  : "memory");
}

__device__ __forceinline__ void wgmma_wait_0() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" :  :  : "memory");
}

__device__ __forceinline__ void mbarrier_arrive(int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :  : "r"(barrier) : "memory");
}

__device__ __forceinline__ uint fp32_word_0(float x) {
  return __float_as_uint(x);
}

__device__ __forceinline__ void store_shared_uint32x2(int address, const uint* values) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" :  : "r"(address), "r"(values[0]), "r"(values[1]) : "memory");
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

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, const __grid_constant__ TensorMap out_map) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      mbarrier_init((shared + 3072), 1);
      mbarrier_init(((shared + 3072) + 8), 4);
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (4 <= warp) {
    if (elect_one()) {
      int band = ((int)((((uint)((int)blockIdx.x)) * (uint)19) >> (uint)7));
      int band_1 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)19) >> (uint)7) * (uint)7)));
      #pragma unroll 1
      for (int step = 0; step < 25; ++step) {
        int full = (shared + 3072);
        mbarrier_wait(((shared + 3072) + 8), ((step & 1) ^ 1));
        mbarrier_expect(full, 2304);
        int position = (band * 64);
        int position_1 = (step * 8);
        tma_load_2d(shared, full, ((unsigned long long)(&(a_map))), position_1, position);
        int position_2 = (band_1 * 8);
        int position_3 = (step * 8);
        tma_load_2d((shared + 2048), full, ((unsigned long long)(&(w_map))), position_3, position_2);
      }
    }
  } else {
    if (((int)threadIdx.x) == 0) {
      prefetch_map(((unsigned long long)(&(out_map))));
    }
    int band_2 = ((int)((((uint)((int)blockIdx.x)) * (uint)19) >> (uint)7));
    int band_3 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)19) >> (uint)7) * (uint)7)));
    alignas(64) float sums_ptr[4];
    #pragma unroll
    for (int register_1 = 0; register_1 < 4; ++register_1) {
      sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll
    for (int register_2 = 0; register_2 < 4; ++register_2) {
      pin_float32((&(sums_ptr[register_2])));
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 25; ++step_1) {
      mbarrier_wait((shared + 3072), (step_1 & 1));
      int stage_b = (shared + 2048);
      wgmma_fence();
      alignas(64) uint64_t fragment_a_ptr[1];
      wgmma_describe((&(fragment_a_ptr[0])), shared, 0, 65536, -1073741808);
      alignas(64) uint64_t fragment_b_ptr[1];
      wgmma_describe((&(fragment_b_ptr[0])), stage_b, 0, 65536, -1073741808);
      wgmma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
      wgmma_commit();
      wgmma_wait_0();
      if (lane == 0) {
        mbarrier_arrive(((shared + 3072) + 8));
      }
    }
    wgmma_wait_0();
    #pragma unroll
    for (int register_3 = 0; register_3 < 4; ++register_3) {
      pin_float32((&(sums_ptr[register_3])));
    }
    bool leader = (((int)threadIdx.x) == 0);
    sync_threads(1, 128);
    alignas(64) uint results_ptr[4];
    #pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      float value = sums_ptr[(pair * 2)];
      float value_1 = sums_ptr[((pair * 2) + 1)];
      results_ptr[(pair * 2)] = fp32_word_0(value);
      results_ptr[((pair * 2) + 1)] = fp32_word_0(value_1);
    }
    #pragma unroll
    for (int pair_1 = 0; pair_1 < 2; ++pair_1) {
      store_shared_uint32x2((shared + (((((lane >> 2) + (pair_1 * 8)) * 32) + ((((lane & 3) * 2) * 4) ^ (((((lane >> 2) + (pair_1 * 8)) & 7) >> 2) * 16))) + ((warp * 16) * 32))), (&(results_ptr[(pair_1 * 2)])));
    }
    fence_proxy();
    sync_threads(2, 128);
    if (leader) {
      int position_4 = (band_2 * 64);
      int position_5 = (band_3 * 8);
      tma_store_2d(shared, ((unsigned long long)(&(out_map))), position_5, position_4);
      bulk_store_commit();
    }
    if (((int)threadIdx.x) == 0) {
      bulk_store_wait_0();
    }
  }
}
