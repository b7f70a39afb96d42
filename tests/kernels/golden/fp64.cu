// dense:m=100,n=56,k=200 on H100
// schedule: intrinsic=mma_fp64_fp64 shape=8x8x4 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=4 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=direct unroll=1 stages=1
// launch: kernel=amos_main blocks=91 threads=64 cluster_blocks=1 shared_bytes=2064 arguments=a_map,w_map,out
// map: buffer=a element_bytes=8 sizes=(200, 100) strides_bytes=(1600,) box=(4, 8) element_strides=(1, 1) swizzle_bytes=32
// map: buffer=w element_bytes=8 sizes=(200, 56) strides_bytes=(1600,) box=(4, 8) element_strides=(1, 1) swizzle_bytes=32
// demand: cycle_us=0.000569801 sm_share=0.689394 dram_us=0.0981333 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=50 cluster_blocks=1 tensor_us=0.00100872 consumer_warps=1 loader_warps=1 specialised=1 stages=1 instructions=1 chains=1 shared_read_bytes=1024 landing_bytes=512 l2_bytes=502.154 narrowest_panel_bytes=32 tma_copies=2 tma_lines=16 unroll=1 outputs=64 output_bytes=512 store_instructions=1 register_headroom=213 tile_m=8 tile_n=8 tile_k=4 raster=1 warps_k=1
// estimate: latency_us=36.2739 bound=memory registers=42 shared_bytes=2064 threads=64 blocks=91 blocks_per_sm=20 occupancy=0.03125 waves=0.0344697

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

__device__ __forceinline__ void load_shared_float64x1(double* into, int address) {
  asm volatile("ld.shared.f64 {%0}, [%1];" : "=d"(into[0]) : "r"(address) : "memory");
}

__device__ __forceinline__ void mma_sync(double* c, const double* a, const double* b) {
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(c[0]), "+d"(c[1]) : "d"(a[0]), "d"(b[0]) : "memory");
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

__device__ __forceinline__ uint fp64_word_0(double x) {
  return __double2loint(x);
}

__device__ __forceinline__ uint fp64_word_1(double x) {
  return __double2hiint(x);
}

__device__ __forceinline__ void store_global_uint32_16_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

extern "C" __global__ void __launch_bounds__(64, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 1) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      mbarrier_init((shared + 2048), 1);
      mbarrier_init(((shared + 2048) + 8), 1);
      mbarrier_publish();
    }
  }
  sync_threads(0, 64);
  if (1 <= warp) {
    if (elect_one()) {
      int band = ((int)((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10));
      int band_1 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10) * (uint)7)));
      #pragma unroll 1
      for (int step = 0; step < 50; ++step) {
        int full = (shared + 2048);
        mbarrier_wait(((shared + 2048) + 8), ((step & 1) ^ 1));
        mbarrier_expect(full, 512);
        int position = (band * 8);
        int position_1 = (step * 4);
        tma_load_2d(shared, full, ((unsigned long long)(&(a_map))), position_1, position);
        int position_2 = (band_1 * 8);
        int position_3 = (step * 4);
        tma_load_2d((shared + 1024), full, ((unsigned long long)(&(w_map))), position_3, position_2);
      }
    }
  } else {
    int band_2 = ((int)((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10));
    int band_3 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10) * (uint)7)));
    alignas(64) double sums_ptr[2];
    #pragma unroll
    for (int register_1 = 0; register_1 < 2; ++register_1) {
      sums_ptr[register_1] = 0.000000000000000;
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 50; ++step_1) {
      mbarrier_wait((shared + 2048), (step_1 & 1));
      int stage_b = (shared + 1024);
      alignas(64) double fragment_a_ptr[1];
      load_shared_float64x1((&(fragment_a_ptr[0])), (shared + (((lane >> 2) * 32) + (((lane & 3) * 8) ^ (((lane >> 2) >> 2) * 16)))));
      alignas(64) double fragment_b_ptr[1];
      load_shared_float64x1((&(fragment_b_ptr[0])), (stage_b + (((lane >> 2) * 32) + (((lane & 3) * 8) ^ (((lane >> 2) >> 2) * 16)))));
      mma_sync((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
      fence_proxy();
      sync_warp();
      if (lane == 0) {
        mbarrier_arrive(((shared + 2048) + 8));
      }
    }
    double value = sums_ptr[0];
    double value_1 = sums_ptr[1];
    uint word = fp64_word_0(value);
    uint word_1 = fp64_word_1(value);
    uint word_2 = fp64_word_0(value_1);
    uint word_3 = fp64_word_1(value_1);
    alignas(64) uint results_ptr[4];
    results_ptr[0] = word;
    results_ptr[1] = word_1;
    results_ptr[2] = word_2;
    results_ptr[3] = word_3;
    int position_4 = ((band_2 * 8) + (lane >> 2));
    bool inside = (position_4 < 100);
    int position_5 = ((band_3 * 8) + ((lane & 3) * 2));
    if (inside) {
      store_global_uint32_16_bytes(out_data, (((position_4 * 56) + position_5) * 8), (&(results_ptr[0])));
    }
  }
}
