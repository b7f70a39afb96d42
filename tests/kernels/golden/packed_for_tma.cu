// dense:m=65,n=33,k=67 on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 row_pad=-1 vector_bytes=16 producers=1 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=2
// scratch: name=packed_a_ size_bytes=10400
// scratch: name=packed_b_ size_bytes=5280
// launch: kernel=amos_pack blocks=5 threads=256 cluster_blocks=1 arguments=a,packed_a_,w,packed_b_
// launch: kernel=amos_main blocks=4 threads=160 cluster_blocks=1 shared_bytes=12320 arguments=packed_a__map,packed_b__map,out
// map: buffer=packed_a_ element_bytes=2 sizes=(67, 65) strides_bytes=(160,) box=(32, 64) element_strides=(1, 1) swizzle_bytes=64
// map: buffer=packed_b_ element_bytes=2 sizes=(67, 33) strides_bytes=(160,) box=(32, 32) element_strides=(1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=0.030303 is_outrun=1 dram_us=0.00143 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=3 cluster_blocks=1 tensor_us=0.0216269 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=1 specialised=1 stages=2 instructions=2 chains=1 shared_read_bytes=6144 landing_bytes=6144 l2_bytes=3136 narrowest_panel_bytes=64 tma_copies=2 tma_lines=96 unroll=1 outputs=2048 output_bytes=4096 staged_bytes=10240 store_instructions=64 is_staged=1 other_launches=1 pack_us=0.0104533 pack_gathers=1.85606 register_headroom=205 tile_m=64 tile_n=32 tile_k=32 raster=1 warps_k=1
// estimate: latency_us=4.34986 bound=launch registers=50 shared_bytes=12320 threads=160 blocks=4 blocks_per_sm=7 occupancy=0.078125 waves=0.004329

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#ifdef __CUDACC_RTC__
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
struct __align__(64) TensorMap { uint64_t opaque[16]; };

__device__ __forceinline__ uint load_element_16(const uchar* buffer, int64_t index, bool valid) {
  uint bits = 0;
  asm("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u16 %0, [%1]; }" : "+r"(bits) : "l"(buffer + index * 2), "r"((int)valid));
  return bits;
}

__device__ __forceinline__ void store_global_uint32_16_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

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

__device__ __forceinline__ void load_shared_float32x1(float* into, int address) {
  asm volatile("ld.shared.f32 {%0}, [%1];" : "=f"(into[0]) : "r"(address) : "memory");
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

__device__ __forceinline__ void store_global_uint32_2_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.u16 [%0], %1;" :  : "l"(buffer + offset), "r"(values[0]) : "memory");
}

extern "C" __global__ void __launch_bounds__(256, 4) amos_pack(uchar* __restrict__ a_data, uchar* __restrict__ packed_a__data, uchar* __restrict__ w_data, uchar* __restrict__ packed_b__data) {
  int index = ((((int)blockIdx.x) * 256) + ((int)threadIdx.x));
  if (index < 650) {
    int row = ((int)((((uint)(index >> 1)) * (uint)205) >> (uint)10));
    int first = (((((int)(((uint)(index >> 1)) - (((((uint)(index >> 1)) * (uint)205) >> (uint)10) * (uint)5))) * 2) + (index & 1)) * 8);
    alignas(64) uint held_ptr[4];
    bool inside = (first < 67);
    int position = (first + 1);
    bool inside_1 = (position < 67);
    int position_1 = (first + 2);
    bool inside_2 = (position_1 < 67);
    int position_2 = (first + 3);
    bool inside_3 = (position_2 < 67);
    int position_3 = (first + 4);
    bool inside_4 = (position_3 < 67);
    int position_4 = (first + 5);
    bool inside_5 = (position_4 < 67);
    int position_5 = (first + 6);
    bool inside_6 = (position_5 < 67);
    int position_6 = (first + 7);
    bool inside_7 = (position_6 < 67);
    uint bits = load_element_16(a_data, ((row * 67) + first), (inside && (first < 67)));
    uint bits_1 = load_element_16(a_data, ((row * 67) + position), (inside_1 && (position < 67)));
    uint bits_2 = load_element_16(a_data, ((row * 67) + position_1), (inside_2 && (position_1 < 67)));
    uint bits_3 = load_element_16(a_data, ((row * 67) + position_2), (inside_3 && (position_2 < 67)));
    uint bits_4 = load_element_16(a_data, ((row * 67) + position_3), (inside_4 && (position_3 < 67)));
    uint bits_5 = load_element_16(a_data, ((row * 67) + position_4), (inside_5 && (position_4 < 67)));
    uint bits_6 = load_element_16(a_data, ((row * 67) + position_5), (inside_6 && (position_5 < 67)));
    uint bits_7 = load_element_16(a_data, ((row * 67) + position_6), (inside_7 && (position_6 < 67)));
    held_ptr[0] = (bits | (bits_1 << (uint)16));
    held_ptr[1] = (bits_2 | (bits_3 << (uint)16));
    held_ptr[2] = (bits_4 | (bits_5 << (uint)16));
    held_ptr[3] = (bits_6 | (bits_7 << (uint)16));
    store_global_uint32_16_bytes(packed_a__data, (((row * 80) + first) * 2), (&(held_ptr[0])));
  }
  int index_1 = (((((int)blockIdx.x) - 3) * 256) + ((int)threadIdx.x));
  if ((0 <= index_1) && (index_1 < 330)) {
    int row_1 = ((int)((((uint)(index_1 >> 1)) * (uint)103) >> (uint)9));
    int first_1 = (((((int)(((uint)(index_1 >> 1)) - (((((uint)(index_1 >> 1)) * (uint)103) >> (uint)9) * (uint)5))) * 2) + (index_1 & 1)) * 8);
    alignas(64) uint held_ptr_1[4];
    bool inside_8 = (first_1 < 67);
    int position_7 = (first_1 + 1);
    bool inside_9 = (position_7 < 67);
    int position_8 = (first_1 + 2);
    bool inside_10 = (position_8 < 67);
    int position_9 = (first_1 + 3);
    bool inside_11 = (position_9 < 67);
    int position_10 = (first_1 + 4);
    bool inside_12 = (position_10 < 67);
    int position_11 = (first_1 + 5);
    bool inside_13 = (position_11 < 67);
    int position_12 = (first_1 + 6);
    bool inside_14 = (position_12 < 67);
    int position_13 = (first_1 + 7);
    bool inside_15 = (position_13 < 67);
    uint bits_8 = load_element_16(w_data, ((row_1 * 67) + first_1), (inside_8 && (first_1 < 67)));
    uint bits_9 = load_element_16(w_data, ((row_1 * 67) + position_7), (inside_9 && (position_7 < 67)));
    uint bits_10 = load_element_16(w_data, ((row_1 * 67) + position_8), (inside_10 && (position_8 < 67)));
    uint bits_11 = load_element_16(w_data, ((row_1 * 67) + position_9), (inside_11 && (position_9 < 67)));
    uint bits_12 = load_element_16(w_data, ((row_1 * 67) + position_10), (inside_12 && (position_10 < 67)));
    uint bits_13 = load_element_16(w_data, ((row_1 * 67) + position_11), (inside_13 && (position_11 < 67)));
    uint bits_14 = load_element_16(w_data, ((row_1 * 67) + position_12), (inside_14 && (position_12 < 67)));
    uint bits_15 = load_element_16(w_data, ((row_1 * 67) + position_13), (inside_15 && (position_13 < 67)));
    held_ptr_1[0] = (bits_8 | (bits_9 << (uint)16));
    held_ptr_1[1] = (bits_10 | (bits_11 << (uint)16));
    held_ptr_1[2] = (bits_12 | (bits_13 << (uint)16));
    held_ptr_1[3] = (bits_14 | (bits_15 << (uint)16));
    store_global_uint32_16_bytes(packed_b__data, (((row_1 * 80) + first_1) * 2), (&(held_ptr_1[0])));
  }
}

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(const __grid_constant__ TensorMap packed_a__map, const __grid_constant__ TensorMap packed_b__map, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(packed_a__map))));
      prefetch_map(((unsigned long long)(&(packed_b__map))));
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
      int band = (((int)blockIdx.x) >> 1);
      int band_1 = (((int)blockIdx.x) & 1);
      #pragma unroll 1
      for (int step = 0; step < 3; ++step) {
        int stage_1 = (step & 1);
        int full = ((shared + 12288) + (stage_1 * 8));
        mbarrier_wait(((shared + 12288) + ((stage_1 + 2) * 8)), ((step >> 1) ^ 1));
        mbarrier_expect(full, 6144);
        int position = (band * 64);
        int position_1 = (step * 32);
        tma_load_2d((shared + (stage_1 * 4096)), full, ((unsigned long long)(&(packed_a__map))), position_1, position);
        int position_2 = (band_1 * 32);
        int position_3 = (step * 32);
        tma_load_2d(((shared + 8192) + (stage_1 * 2048)), full, ((unsigned long long)(&(packed_b__map))), position_3, position_2);
      }
    }
  } else {
    int band_2 = (((int)blockIdx.x) >> 1);
    int band_3 = (((int)blockIdx.x) & 1);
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
    sync_threads(1, 128);
    #pragma unroll 4
    for (int turn = 0; turn < 16; ++turn) {
      int line = ((((int)threadIdx.x) >> 5) + (turn * 4));
      int position_4 = ((band_2 * 64) + line);
      bool inside = (position_4 < 65);
      int position_5 = ((band_3 * 32) + (((int)threadIdx.x) & 31));
      bool inside_1 = (position_5 < 33);
      if (inside && inside_1) {
        alignas(64) float total_ptr[1];
        total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
        int address = (shared + ((line * 160) + ((((int)threadIdx.x) & 31) * 4)));
        alignas(64) float part_ptr[1];
        load_shared_float32x1((&(part_ptr[0])), address);
        total_ptr[0] = (total_ptr[0] + part_ptr[0]);
        uint word = to_fp16_pair(total_ptr[0], 0x0p+0f/*0.000000e+00*/);
        alignas(64) uint results_ptr[1];
        results_ptr[0] = word;
        int position_6 = ((band_2 * 64) + line);
        bool inside_2 = (position_6 < 65);
        int position_7 = ((band_3 * 32) + (((int)threadIdx.x) & 31));
        bool inside_3 = (position_7 < 33);
        if (inside_2 && inside_3) {
          store_global_uint32_2_bytes(out_data, (((position_6 * 33) + position_7) * 2), (&(results_ptr[0])));
        }
      }
    }
  }
}
