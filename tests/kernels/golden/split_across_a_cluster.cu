// dense:m=100,n=56,k=200,epilogue=bias+gelu on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=3 split_mode=cluster multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// launch: kernel=amos_main blocks=12 threads=160 cluster_blocks=3 shared_bytes=12320 arguments=a_map,w_map,bias,out
// map: buffer=a element_bytes=2 sizes=(200, 100) strides_bytes=(400,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=w element_bytes=2 sizes=(200, 56) strides_bytes=(400,) box=(32, 32) element_strides=(1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=0.0909091 is_outrun=1 dram_us=0.0245707 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=3 cluster_blocks=3 tensor_us=0.0216269 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=2 instructions=2 chains=1 shared_read_bytes=6144 landing_bytes=6144 l2_bytes=4992 narrowest_panel_bytes=64 tma_copies=2 tma_lines=96 unroll=1 outputs=2048 output_bytes=4096 staged_bytes=10240 store_instructions=8 epilogue_instructions=1152 epilogue_loads=1 is_staged=1 cluster_splits=3 register_headroom=205 tile_m=64 tile_n=32 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=4.61844 bound=launch registers=50 shared_bytes=12320 threads=160 blocks=12 blocks_per_sm=7 occupancy=0.078125 waves=0.0142857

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

__device__ __forceinline__ void cluster_arrive_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed;" :  :  : "memory");
}

__device__ __forceinline__ void cluster_wait() {
  asm volatile("barrier.cluster.wait.acquire;" :  :  : "memory");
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

__device__ __forceinline__ void cluster_arrive() {
  asm volatile("barrier.cluster.arrive.release;" :  :  : "memory");
}

__device__ __forceinline__ int peer_address(int address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ __forceinline__ void load_peer_float32x4(float* into, int address) {
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(into[0]), "=f"(into[1]), "=f"(into[2]), "=f"(into[3]) : "r"(address) : "memory");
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

__device__ __forceinline__ float erf_float32(float x) {
  float t = __fdividef(1.f, fmaf(0.3275911f, fabsf(x), 1.f));
  float series = fmaf(fmaf(1.061405429f, t, -1.453152027f), t, 1.421413741f);
  series = fmaf(fmaf(series, t, -0.284496736f), t, 0.254829592f);
  float decay;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(-1.442695041f * x * x));
  return copysignf(fmaf(-series * t, decay, 1.f), x);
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

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, uchar* __restrict__ bias_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  int rank = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5) * (uint)3)));
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 12288) + (stage * 8)), 1);
        mbarrier_init(((shared + 12288) + ((stage + 2) * 8)), 4);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (4 <= warp) {
    if (elect_one()) {
      int tile = ((int)((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5));
      int band = (tile >> 1);
      int band_1 = (tile & 1);
      int first_step = (((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5) * (uint)3))) * 3);
      int steps = min((7 - (((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5) * (uint)3))) * 3)), 3);
      #pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        int stage_1 = (step & 1);
        int full = ((shared + 12288) + (stage_1 * 8));
        mbarrier_wait(((shared + 12288) + ((stage_1 + 2) * 8)), ((step >> 1) ^ 1));
        mbarrier_expect(full, 6144);
        int position = (band * 64);
        int position_1 = ((first_step + step) * 32);
        tma_load_2d((shared + (stage_1 * 4096)), full, ((unsigned long long)(&(a_map))), position_1, position);
        int position_2 = (band_1 * 32);
        int position_3 = ((first_step + step) * 32);
        tma_load_2d(((shared + 8192) + (stage_1 * 2048)), full, ((unsigned long long)(&(w_map))), position_3, position_2);
      }
    }
    cluster_arrive_relaxed();
    cluster_wait();
    cluster_arrive_relaxed();
    cluster_wait();
  } else {
    int tile_1 = ((int)((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5));
    int band_2 = (tile_1 >> 1);
    int band_3 = (tile_1 & 1);
    int first_step_1 = (((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5) * (uint)3))) * 3);
    int steps_1 = min((7 - (((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)11) >> (uint)5) * (uint)3))) * 3)), 3);
    if (((int)threadIdx.x) < 32) {
      int position_4 = ((band_3 * 32) + ((int)threadIdx.x));
      bool inside = (position_4 < 56);
      if (inside) {
        prefetch(bias_data, (position_4 * 2));
      }
    }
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
    for (int step_1 = 0; step_1 < steps_1; ++step_1) {
      int stage_2 = (step_1 & 1);
      mbarrier_wait(((shared + 12288) + (stage_2 * 8)), (step_1 >> 1));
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
        int count = (step_1 - 1);
        if (lane == 0) {
          mbarrier_arrive(((shared + 12288) + ((count + 2) * 8)));
        }
      }
    }
    wgmma_wait_0();
    #pragma unroll
    for (int register_3 = 0; register_3 < 16; ++register_3) {
      pin_float32((&(sums_ptr[register_3])));
    }
    sync_threads(1, 128);
    #pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
      store_shared_float32x2((shared + ((((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 160) + ((((lane & 3) * 2) + ((pair >> 1) * 8)) * 4))), (&(sums_ptr[(pair * 2)])));
    }
    cluster_arrive();
    cluster_wait();
    int line = (((int)threadIdx.x) >> 2);
    int tile_line = ((line * 3) + rank);
    int position_5 = ((band_2 * 64) + tile_line);
    bool inside_1 = (position_5 < 100);
    int position_6 = ((band_3 * 32) + ((((int)threadIdx.x) & 3) * 8));
    bool inside_2 = (position_6 < 56);
    if (((line < 22) && (tile_line < 64)) && (inside_1 && inside_2)) {
      alignas(64) float total_ptr[8];
      total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
      total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
      #pragma unroll
      for (int peer = 0; peer < 3; ++peer) {
        int address = peer_address((shared + ((tile_line * 160) + (((((int)threadIdx.x) & 3) * 8) * 4))), peer);
        alignas(64) float part_ptr[8];
        load_peer_float32x4((&(part_ptr[0])), address);
        load_peer_float32x4((&(part_ptr[4])), (address + 16));
        total_ptr[0] = (total_ptr[0] + part_ptr[0]);
        total_ptr[1] = (total_ptr[1] + part_ptr[1]);
        total_ptr[2] = (total_ptr[2] + part_ptr[2]);
        total_ptr[3] = (total_ptr[3] + part_ptr[3]);
        total_ptr[4] = (total_ptr[4] + part_ptr[4]);
        total_ptr[5] = (total_ptr[5] + part_ptr[5]);
        total_ptr[6] = (total_ptr[6] + part_ptr[6]);
        total_ptr[7] = (total_ptr[7] + part_ptr[7]);
      }
      int position_7 = ((band_2 * 64) + tile_line);
      bool inside_3 = (position_7 < 100);
      int position_8 = ((band_3 * 32) + ((((int)threadIdx.x) & 3) * 8));
      bool inside_4 = (position_8 < 56);
      int position_9 = ((band_2 * 64) + tile_line);
      bool inside_5 = (position_9 < 100);
      int position_10 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 1));
      bool inside_6 = (position_10 < 56);
      int position_11 = ((band_2 * 64) + tile_line);
      bool inside_7 = (position_11 < 100);
      int position_12 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 2));
      bool inside_8 = (position_12 < 56);
      int position_13 = ((band_2 * 64) + tile_line);
      bool inside_9 = (position_13 < 100);
      int position_14 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 3));
      bool inside_10 = (position_14 < 56);
      int position_15 = ((band_2 * 64) + tile_line);
      bool inside_11 = (position_15 < 100);
      int position_16 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 4));
      bool inside_12 = (position_16 < 56);
      int position_17 = ((band_2 * 64) + tile_line);
      bool inside_13 = (position_17 < 100);
      int position_18 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 5));
      bool inside_14 = (position_18 < 56);
      int position_19 = ((band_2 * 64) + tile_line);
      bool inside_15 = (position_19 < 100);
      int position_20 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 6));
      bool inside_16 = (position_20 < 56);
      int position_21 = ((band_2 * 64) + tile_line);
      bool inside_17 = (position_21 < 100);
      int position_22 = ((band_3 * 32) + (((((int)threadIdx.x) & 3) * 8) + 7));
      bool inside_18 = (position_22 < 56);
      alignas(64) uint loaded_ptr[4];
      load_global_uint32x4((&(loaded_ptr[0])), bias_data, (position_8 * 2), inside_4);
      float term = (total_ptr[0] + from_fp16(loaded_ptr[0]));
      float term_1 = (term * 0x1p-1f/*5.000000e-01*/);
      float term_2 = (term * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_3 = erf_float32(term_2);
      float term_4 = (term_3 + 0x1p+0f/*1.000000e+00*/);
      float term_5 = (term_1 * term_4);
      float term_6 = (total_ptr[1] + from_fp16((loaded_ptr[0] >> (uint)16)));
      float term_7 = (term_6 * 0x1p-1f/*5.000000e-01*/);
      float term_8 = (term_6 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_9 = erf_float32(term_8);
      float term_10 = (term_9 + 0x1p+0f/*1.000000e+00*/);
      float term_11 = (term_7 * term_10);
      float term_12 = (total_ptr[2] + from_fp16(loaded_ptr[1]));
      float term_13 = (term_12 * 0x1p-1f/*5.000000e-01*/);
      float term_14 = (term_12 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_15 = erf_float32(term_14);
      float term_16 = (term_15 + 0x1p+0f/*1.000000e+00*/);
      float term_17 = (term_13 * term_16);
      float term_18 = (total_ptr[3] + from_fp16((loaded_ptr[1] >> (uint)16)));
      float term_19 = (term_18 * 0x1p-1f/*5.000000e-01*/);
      float term_20 = (term_18 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_21 = erf_float32(term_20);
      float term_22 = (term_21 + 0x1p+0f/*1.000000e+00*/);
      float term_23 = (term_19 * term_22);
      float term_24 = (total_ptr[4] + from_fp16(loaded_ptr[2]));
      float term_25 = (term_24 * 0x1p-1f/*5.000000e-01*/);
      float term_26 = (term_24 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_27 = erf_float32(term_26);
      float term_28 = (term_27 + 0x1p+0f/*1.000000e+00*/);
      float term_29 = (term_25 * term_28);
      float term_30 = (total_ptr[5] + from_fp16((loaded_ptr[2] >> (uint)16)));
      float term_31 = (term_30 * 0x1p-1f/*5.000000e-01*/);
      float term_32 = (term_30 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_33 = erf_float32(term_32);
      float term_34 = (term_33 + 0x1p+0f/*1.000000e+00*/);
      float term_35 = (term_31 * term_34);
      float term_36 = (total_ptr[6] + from_fp16(loaded_ptr[3]));
      float term_37 = (term_36 * 0x1p-1f/*5.000000e-01*/);
      float term_38 = (term_36 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_39 = erf_float32(term_38);
      float term_40 = (term_39 + 0x1p+0f/*1.000000e+00*/);
      float term_41 = (term_37 * term_40);
      float term_42 = (total_ptr[7] + from_fp16((loaded_ptr[3] >> (uint)16)));
      float term_43 = (term_42 * 0x1p-1f/*5.000000e-01*/);
      float term_44 = (term_42 * 0x1.6a09e6p-1f/*7.071068e-01*/);
      float term_45 = erf_float32(term_44);
      float term_46 = (term_45 + 0x1p+0f/*1.000000e+00*/);
      float term_47 = (term_43 * term_46);
      uint word = to_fp16_pair(term_5, term_11);
      uint word_1 = to_fp16_pair(term_17, term_23);
      uint word_2 = to_fp16_pair(term_29, term_35);
      uint word_3 = to_fp16_pair(term_41, term_47);
      alignas(64) uint results_ptr[4];
      results_ptr[0] = word;
      results_ptr[1] = word_1;
      results_ptr[2] = word_2;
      results_ptr[3] = word_3;
      int position_23 = ((band_2 * 64) + tile_line);
      bool inside_19 = (position_23 < 100);
      int position_24 = ((band_3 * 32) + ((((int)threadIdx.x) & 3) * 8));
      bool inside_20 = (position_24 < 56);
      if (inside_19 && inside_20) {
        store_global_uint32_16_bytes(out_data, (((position_23 * 56) + position_24) * 2), (&(results_ptr[0])));
      }
    }
    cluster_arrive_relaxed();
    cluster_wait();
  }
}
