// dense:m=100,n=56,k=200 on H100
// schedule: intrinsic=mma_fp16_fp32 shape=16x8x16 merge=1 mapping=i=m j=n k=k warps_m=2 frags_m=1 warps_n=1 frags_n=2 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=16 threads=96 cluster_blocks=1 shared_bytes=6176 arguments=a_map,w_map,out
// map: buffer=a element_bytes=2 sizes=(200, 100) strides_bytes=(400,) box=(32, 32) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=w element_bytes=2 sizes=(200, 56) strides_bytes=(400,) box=(32, 16) element_strides=(1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=0.121212 is_outrun=1 dram_us=0.0245333 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=7 cluster_blocks=1 tensor_us=0.00540672 is_dense_instruction=1 consumer_warps=2 loader_warps=1 specialised=1 stages=2 instructions=4 chains=2 shared_read_bytes=4096 landing_bytes=3072 l2_bytes=2496 narrowest_panel_bytes=64 tma_copies=2 tma_lines=48 unroll=1 outputs=512 output_bytes=1024 staged_bytes=3072 store_instructions=2 is_staged=1 register_headroom=205 tile_m=32 tile_n=16 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=4.48324 bound=memory registers=50 shared_bytes=6176 threads=96 blocks=16 blocks_per_sm=12 occupancy=0.046875 waves=0.010101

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

__device__ __forceinline__ void ldmatrix_x4(uint* into, int address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3]) : "r"(address) : "memory");
}

__device__ __forceinline__ void mma_sync(float* c, const uint* a, const uint* b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]) : "memory");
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

extern "C" __global__ void __launch_bounds__(96, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 2) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 6144) + (stage * 8)), 1);
        mbarrier_init(((shared + 6144) + ((stage + 2) * 8)), 2);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 96);
  if (2 <= warp) {
    if (elect_one()) {
      int band = (((int)blockIdx.x) >> 2);
      int band_1 = (((int)blockIdx.x) & 3);
      #pragma unroll 1
      for (int step = 0; step < 7; ++step) {
        int stage_1 = (step & 1);
        int full = ((shared + 6144) + (stage_1 * 8));
        mbarrier_wait(((shared + 6144) + ((stage_1 + 2) * 8)), (((step >> 1) & 1) ^ 1));
        mbarrier_expect(full, 3072);
        int position = (band * 32);
        int position_1 = (step * 32);
        tma_load_2d((shared + (stage_1 * 2048)), full, ((unsigned long long)(&(a_map))), position_1, position);
        int position_2 = (band_1 * 16);
        int position_3 = (step * 32);
        tma_load_2d(((shared + 4096) + (stage_1 * 1024)), full, ((unsigned long long)(&(w_map))), position_3, position_2);
      }
    }
  } else {
    int band_2 = (((int)blockIdx.x) >> 2);
    int band_3 = (((int)blockIdx.x) & 3);
    int unit_row = (warp * 16);
    alignas(64) float sums_ptr[8];
    #pragma unroll
    for (int register_1 = 0; register_1 < 8; ++register_1) {
      sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 7; ++step_1) {
      int stage_2 = (step_1 & 1);
      mbarrier_wait(((shared + 6144) + (stage_2 * 8)), ((step_1 >> 1) & 1));
      int stage_a = (shared + (stage_2 * 2048));
      int stage_b = ((shared + 4096) + (stage_2 * 1024));
      #pragma unroll
      for (int slab = 0; slab < 2; ++slab) {
        alignas(64) uint fragment_a_ptr[4];
        ldmatrix_x4((&(fragment_a_ptr[0])), (stage_a + ((((lane & 7) * 64) + ((((slab * 16) + (((lane >> 3) >> 1) * 8)) * 2) ^ (((lane & 7) >> 1) * 16))) + ((unit_row + (((lane >> 3) & 1) * 8)) * 64))));
        alignas(64) uint fragment_b_ptr[4];
        ldmatrix_x4((&(fragment_b_ptr[0])), (stage_b + ((((lane & 7) * 64) + ((((slab * 16) + (((lane >> 3) & 1) * 8)) * 2) ^ (((lane & 7) >> 1) * 16))) + ((((lane >> 3) >> 1) * 8) * 64))));
        #pragma unroll
        for (int across = 0; across < 2; ++across) {
          mma_sync((&(sums_ptr[(across * 4)])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[(across * 2)])));
        }
      }
      fence_proxy();
      sync_warp();
      int stage_3 = (step_1 & 1);
      if (lane == 0) {
        mbarrier_arrive(((shared + 6144) + ((stage_3 + 2) * 8)));
      }
    }
    sync_threads(1, 64);
    #pragma unroll
    for (int across_1 = 0; across_1 < 2; ++across_1) {
      #pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        store_shared_float32x2((shared + (((unit_row + ((lane >> 2) + (pair * 8))) * 96) + (((across_1 * 8) + ((lane & 3) * 2)) * 4))), (&(sums_ptr[((across_1 * 4) + (pair * 2))])));
      }
    }
    sync_threads(1, 64);
    int line = (((int)threadIdx.x) >> 1);
    int position_4 = ((band_2 * 32) + line);
    bool inside = (position_4 < 100);
    int position_5 = ((band_3 * 16) + ((((int)threadIdx.x) & 1) * 8));
    bool inside_1 = (position_5 < 56);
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
      int address = (shared + ((line * 96) + (((((int)threadIdx.x) & 1) * 8) * 4)));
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
      int position_6 = ((band_2 * 32) + line);
      bool inside_2 = (position_6 < 100);
      int position_7 = ((band_3 * 16) + ((((int)threadIdx.x) & 1) * 8));
      bool inside_3 = (position_7 < 56);
      if (inside_2 && inside_3) {
        store_global_uint32_16_bytes(out_data, (((position_6 * 56) + position_7) * 2), (&(results_ptr[0])));
      }
    }
  }
}
