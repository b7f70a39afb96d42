// dense:m=300,n=32,k=168,epilogue=bias+relu on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=64 warps_k=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none persistent=1 keep=none crews=1 registers=even tail_split=2 raster=1 store=tma unroll=1 stages=2
// scratch: name=partial_sums_ size_bytes=16384
// scratch: name=arrivals_ size_bytes=4 zeroed=True
// launch: kernel=amos_main blocks=2 threads=160 cluster_blocks=1 shared_bytes=28708 arguments=a_map,w_map,out_map,bias,partial_sums_,arrivals_
// map: buffer=a element_bytes=2 sizes=(168, 300) strides_bytes=(336,) box=(64, 64) element_strides=(1, 1) swizzle_bytes=128
// map: buffer=w element_bytes=2 sizes=(168, 32) strides_bytes=(336,) box=(64, 32) element_strides=(1, 1) swizzle_bytes=128
// map: buffer=out element_bytes=2 sizes=(32, 300) strides_bytes=(64,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=1 is_outrun=1 dram_us=0.0436053 l2_scale=1 tiles_per_sm=3 mean_tiles_per_sm=2.5 resident=1 steps=3 persistent=1 cluster_blocks=1 tensor_us=0.00065536 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=2 instructions=4 chains=1 shared_read_bytes=12288 landing_bytes=12288 l2_bytes=11776 narrowest_panel_bytes=128 tma_copies=2 tma_lines=96 unroll=1 outputs=2048 output_bytes=4096 epilogue_instructions=128 epilogue_loads=1 is_tma_store=1 register_headroom=205 tile_m=64 tile_n=32 tile_k=64 raster=1 warps_k=1 tail_helpers=1
// estimate: latency_us=8.11615 bound=memory registers=50 shared_bytes=28708 threads=160 blocks=2 blocks_per_sm=1 occupancy=0.078125 waves=2.5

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

__device__ __forceinline__ void store_global_float32_16_bytes(uchar* buffer, int64_t offset, const float* values) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]) : "memory");
}

__device__ __forceinline__ int count_in(uchar* counters, int64_t index, int total) {
  __threadfence();
  int earlier = atomicInc((uint*)counters + index, total - 1);
  __threadfence();
  return earlier;
}

__device__ __forceinline__ void store_shared_int32x1(int address, const int* values) {
  asm volatile("st.shared.b32 [%0], {%1};" :  : "r"(address), "r"(values[0]) : "memory");
}

__device__ __forceinline__ void load_shared_int32x1(int* into, int address) {
  asm volatile("ld.shared.b32 {%0}, [%1];" : "=r"(into[0]) : "r"(address) : "memory");
}

__device__ __forceinline__ void load_coherent_float32x4(float* into, const uchar* buffer, int64_t offset, bool valid) {
  into[0] = 0; into[1] = 0; into[2] = 0; into[3] = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4]; }" : "+f"(into[0]), "+f"(into[1]), "+f"(into[2]), "+f"(into[3]) : "l"(buffer + offset), "r"((int)valid) : "memory");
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

__device__ __forceinline__ float max_float32(float x, float y) {
  #if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
  #else
  return x > y || x != x ? x : y;
  #endif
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

__device__ __forceinline__ void bulk_store_wait_0() {
  asm volatile("cp.async.bulk.wait_group.read 0;" :  :  : "memory");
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

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap w_map, const __grid_constant__ TensorMap out_map, uchar* __restrict__ bias_data, uchar* __restrict__ partial_sums__data, uchar* __restrict__ arrivals__data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(a_map))));
      prefetch_map(((unsigned long long)(&(w_map))));
      #pragma unroll
      for (int stage = 0; stage < 2; ++stage) {
        mbarrier_init(((shared + 28672) + (stage * 8)), 1);
        mbarrier_init(((shared + 28672) + ((stage + 2) * 8)), 4);
      }
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (4 <= warp) {
    if (elect_one()) {
      #pragma unroll 1
      for (int round = 0; round < 3; ++round) {
        bool is_last = (round == 2);
        int tile = (is_last ? 4 : (((int)blockIdx.x) + (round * 2)));
        int first_step = (is_last ? (((int)blockIdx.x) * 2) : 0);
        int steps = (is_last ? min((3 - (((int)blockIdx.x) * 2)), 2) : 3);
        #pragma unroll 1
        for (int step = 0; step < steps; ++step) {
          int count = ((round * 3) + step);
          int stage_1 = (count & 1);
          int full = ((shared + 28672) + (stage_1 * 8));
          mbarrier_wait(((shared + 28672) + ((stage_1 + 2) * 8)), (((count >> 1) & 1) ^ 1));
          mbarrier_expect(full, 12288);
          int position = (tile * 64);
          int position_1 = ((first_step + step) * 64);
          tma_load_2d((shared + (stage_1 * 8192)), full, ((unsigned long long)(&(a_map))), position_1, position);
          int position_2 = ((first_step + step) * 64);
          tma_load_2d(((shared + 16384) + (stage_1 * 4096)), full, ((unsigned long long)(&(w_map))), position_2, 0);
        }
      }
    }
  } else {
    if (((int)threadIdx.x) == 0) {
      prefetch_map(((unsigned long long)(&(out_map))));
    }
    #pragma unroll 1
    for (int round_1 = 0; round_1 < 3; ++round_1) {
      bool is_last_1 = (round_1 == 2);
      int tile_1 = (is_last_1 ? 4 : (((int)blockIdx.x) + (round_1 * 2)));
      int first_step_1 = (is_last_1 ? (((int)blockIdx.x) * 2) : 0);
      int steps_1 = (is_last_1 ? min((3 - (((int)blockIdx.x) * 2)), 2) : 3);
      if (((int)threadIdx.x) < 32) {
        prefetch(bias_data, (((int)threadIdx.x) * 2));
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
        int count_1 = ((round_1 * 3) + step_1);
        int stage_2 = (count_1 & 1);
        mbarrier_wait(((shared + 28672) + (stage_2 * 8)), ((count_1 >> 1) & 1));
        int stage_a = (shared + (stage_2 * 8192));
        int stage_b = ((shared + 16384) + (stage_2 * 4096));
        wgmma_fence();
        #pragma unroll
        for (int slab = 0; slab < 4; ++slab) {
          alignas(64) uint64_t fragment_a_ptr[1];
          wgmma_describe((&(fragment_a_ptr[0])), stage_a, ((slab * 16) * 2), 65536, 1073741888);
          alignas(64) uint64_t fragment_b_ptr[1];
          wgmma_describe((&(fragment_b_ptr[0])), stage_b, ((slab * 16) * 2), 65536, 1073741888);
          wgmma((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
        }
        wgmma_commit();
        wgmma_wait_1();
        if (1 <= step_1) {
          int count_2 = ((round_1 * 3) + (step_1 - 1));
          int stage_3 = (count_2 & 1);
          if (lane == 0) {
            mbarrier_arrive(((shared + 28672) + ((stage_3 + 2) * 8)));
          }
        }
      }
      wgmma_wait_0();
      #pragma unroll
      for (int register_3 = 0; register_3 < 16; ++register_3) {
        pin_float32((&(sums_ptr[register_3])));
      }
      int count_3 = ((round_1 * 3) + (steps_1 - 1));
      int stage_4 = (count_3 & 1);
      if (lane == 0) {
        mbarrier_arrive(((shared + 28672) + ((stage_4 + 2) * 8)));
      }
      alignas(64) int writes_ptr[1];
      writes_ptr[0] = 1;
      if (round_1 == 2) {
        #pragma unroll
        for (int vector = 0; vector < 4; ++vector) {
          store_global_float32_16_bytes(partial_sums__data, ((((((((int)blockIdx.x) * 4) + vector) * 128) + ((int)threadIdx.x)) * 4) * 4), (&(sums_ptr[(vector * 4)])));
        }
        sync_threads(1, 128);
        alignas(64) int earlier_ptr[1];
        if (((int)threadIdx.x) == 0) {
          earlier_ptr[0] = count_in(arrivals__data, 0, 2);
          store_shared_int32x1((shared + 28704), (&(earlier_ptr[0])));
        }
        sync_threads(1, 128);
        load_shared_int32x1((&(earlier_ptr[0])), (shared + 28704));
        writes_ptr[0] = ((earlier_ptr[0] == 1) ? 1 : 0);
        if (writes_ptr[0] == 1) {
          #pragma unroll
          for (int vector_1 = 0; vector_1 < 4; ++vector_1) {
            load_coherent_float32x4((&(sums_ptr[(vector_1 * 4)])), partial_sums__data, (((((((((int)blockIdx.x) - ((int)blockIdx.x)) * 4) + vector_1) * 128) + ((int)threadIdx.x)) * 4) * 4), (bool)1);
          }
          #pragma unroll
          for (int vector_2 = 0; vector_2 < 4; ++vector_2) {
            alignas(64) float part_ptr[4];
            load_coherent_float32x4((&(part_ptr[0])), partial_sums__data, ((((((((((int)blockIdx.x) - ((int)blockIdx.x)) + 1) * 4) + vector_2) * 128) + ((int)threadIdx.x)) * 4) * 4), (bool)1);
            sums_ptr[(vector_2 * 4)] = (sums_ptr[(vector_2 * 4)] + part_ptr[0]);
            sums_ptr[((vector_2 * 4) + 1)] = (sums_ptr[((vector_2 * 4) + 1)] + part_ptr[1]);
            sums_ptr[((vector_2 * 4) + 2)] = (sums_ptr[((vector_2 * 4) + 2)] + part_ptr[2]);
            sums_ptr[((vector_2 * 4) + 3)] = (sums_ptr[((vector_2 * 4) + 3)] + part_ptr[3]);
          }
        }
      }
      if (writes_ptr[0] == 1) {
        bool leader = (((int)threadIdx.x) == 0);
        alignas(64) uint results_ptr[8];
        #pragma unroll
        for (int pair = 0; pair < 8; ++pair) {
          int position_3 = ((tile_1 * 64) + ((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))));
          bool inside = (position_3 < 300);
          int position_4 = (((lane & 3) * 2) + ((pair >> 1) * 8));
          int position_5 = ((tile_1 * 64) + ((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))));
          bool inside_1 = (position_5 < 300);
          int position_6 = ((((lane & 3) * 2) + ((pair >> 1) * 8)) + 1);
          alignas(64) uint loaded_ptr[1];
          load_global_uint32x1((&(loaded_ptr[0])), bias_data, (position_4 * 2), (bool)1);
          float term = (sums_ptr[(pair * 2)] + from_fp16(loaded_ptr[0]));
          float term_1 = max_float32(term, 0x0p+0f/*0.000000e+00*/);
          float term_2 = (sums_ptr[((pair * 2) + 1)] + from_fp16((loaded_ptr[0] >> (uint)16)));
          float term_3 = max_float32(term_2, 0x0p+0f/*0.000000e+00*/);
          results_ptr[pair] = to_fp16_pair(term_1, term_3);
        }
        if (leader) {
          bulk_store_wait_0();
        }
        sync_threads(2, 128);
        int buffer = (shared + 24576);
        #pragma unroll
        for (int cores = 0; cores < 2; ++cores) {
          stmatrix_x4((buffer + ((((lane & 7) * 64) + ((((((lane >> 3) >> 1) + (cores * 2)) * 8) * 2) ^ (((lane & 7) >> 1) * 16))) + (((warp * 16) + (((lane >> 3) & 1) * 8)) * 64))), (&(results_ptr[(cores * 4)])));
        }
        fence_proxy();
        sync_threads(2, 128);
        if (leader) {
          int position_7 = (tile_1 * 64);
          tma_store_2d(buffer, ((unsigned long long)(&(out_map))), 0, position_7);
          bulk_store_commit();
        }
      }
    }
    if (((int)threadIdx.x) == 0) {
      bulk_store_wait_0();
    }
  }
}
