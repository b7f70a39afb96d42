// conv2d_transpose:n=2,c=2,h=6,w=8,k=32,r=3,s=3,pad=1 on H100
// schedule: intrinsic=wgmma_fp16_fp32 shape=64x32x16 merge=1 mapping=i=n,p,q j=k k=r,s,c warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=32 warps_k=1 box=1 patch=1 inline_a=1 inline_b=1 row_pad=-1 vector_bytes=16 producers=4 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=1
// launch: kernel=amos_main blocks=2 threads=256 cluster_blocks=1 shared_bytes=10256 arguments=w_map,x,out
// map: buffer=w element_bytes=2 sizes=(32, 2, 9) strides_bytes=(576, 64) box=(32, 2, 16) element_strides=(1, 1, 1) swizzle_bytes=64
// demand: cycle_us=0.000569801 sm_share=0.0151515 is_outrun=1 dram_us=0.00256 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=1 cluster_blocks=1 tensor_us=0.0216269 is_wgmma=1 is_dense_instruction=1 consumer_warps=4 loader_warps=4 specialised=1 stages=1 instructions=2 chains=1 shared_read_bytes=2048 landing_bytes=2688 l2_bytes=2648 narrowest_panel_bytes=64 tma_copies=1 tma_lines=32 async_vectors=1 index_terms=6 unroll=1 outputs=2048 output_bytes=4096 staged_bytes=10240 store_instructions=8 is_staged=1 register_headroom=187 tile_m=64 tile_n=32 tile_k=32 raster=1 warps_k=1 transposed_operands=1 patch_reads=32 patch_instructions=32 patch_waits=2
// estimate: latency_us=3.03175 bound=launch registers=68 shared_bytes=10256 threads=256 blocks=2 blocks_per_sm=3 occupancy=0.125 waves=0.00505051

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

__device__ __forceinline__ void mbarrier_expect(int barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :  : "r"(barrier), "r"(bytes) : "memory");
}

__device__ __forceinline__ void tma_load_3d(int address, int barrier, uint64_t map, int x0, int x1, int x2) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5}], [%1];" :  : "r"(address), "r"(barrier), "l"(map), "r"(x0), "r"(x1), "r"(x2) : "memory");
}

__device__ __forceinline__ void copy_async_16(int address, const uchar* buffer, int64_t offset, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :  : "r"(address), "l"(buffer + offset), "r"(valid ? 16 : 0) : "memory");
}

__device__ __forceinline__ void mbarrier_arrive_after_copies(int barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :  : "r"(barrier) : "memory");
}

__device__ __forceinline__ void copy_commit() {
  asm volatile("cp.async.commit_group;" :  :  : "memory");
}

__device__ __forceinline__ void copy_wait_0() {
  asm volatile("cp.async.wait_group 0;" :  :  : "memory");
}

__device__ __forceinline__ void pin_float32(float* value) {
  asm volatile("" : "+f"(*value) :  : "memory");
}

__device__ __forceinline__ void mbarrier_wait(int barrier, int parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE; bra AGAIN; DONE: }" :  : "r"(barrier), "r"(parity) : "memory");
}

__device__ __forceinline__ uint load_shared_32_bits(int address) {
  uint bits;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(bits) : "r"(address) : "memory");
  return bits;
}

__device__ __forceinline__ void wgmma_describe(uint64_t* into, uint tile, uint offset, int low_fields, int high_fields) {
  uint low = (low_fields | tile >> 4 & 0x3fff) + (offset >> 4);
  asm("mov.b64 %0, {%1, %2};" : "=l"(*into) : "r"(low), "r"(high_fields));
}

__device__ __forceinline__ void pin_uint32(uint* value) {
  asm volatile("" : "+r"(*value) :  : "memory");
}

__device__ __forceinline__ void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" :  :  : "memory");
}

__device__ __forceinline__ void wgmma_from_registers(float* c, const uint* a, const uint64_t* b) {
  asm volatile("{ .reg .pred p; setp.eq.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, p, 1, 1, 1; }" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]), "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]), "+f"(c[15]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(*b) : "memory");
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

__device__ __forceinline__ void sync_warp() {
  __syncwarp();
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

extern "C" __global__ void __launch_bounds__(256, 1) amos_main(const __grid_constant__ TensorMap w_map, uchar* __restrict__ x_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 4) {
    if (elect_one()) {
      prefetch_map(((unsigned long long)(&(w_map))));
      mbarrier_init((shared + 10240), 129);
      mbarrier_publish();
    }
  }
  sync_threads(0, 256);
  if (4 <= warp) {
    int full = (shared + 10240);
    if (((int)threadIdx.x) == 128) {
      mbarrier_expect(full, 2048);
      tma_load_3d((shared + 1024), full, ((unsigned long long)(&(w_map))), 0, 0, 0);
    }
    int line = ((((int)threadIdx.x) - 128) >> 2);
    if (line < 8) {
      int index = (line + -1);
      int index_1 = ((((((int)threadIdx.x) - 128) & 3) * 8) + -8);
      copy_async_16((shared + ((line * 80) + (((((int)threadIdx.x) - 128) & 3) * 16))), x_data, ((((((int)blockIdx.x) * 96) + (index * 16)) + index_1) * 2), ((((0 <= index) && (index < 6)) && (0 <= index_1)) && (index_1 < 16)));
    }
    mbarrier_arrive_after_copies(full);
    copy_commit();
    copy_wait_0();
  } else {
    alignas(64) float sums_ptr[16];
    #pragma unroll
    for (int register_1 = 0; register_1 < 16; ++register_1) {
      sums_ptr[register_1] = 0x0p+0f/*0.000000e+00*/;
    }
    #pragma unroll
    for (int register_2 = 0; register_2 < 16; ++register_2) {
      pin_float32((&(sums_ptr[register_2])));
    }
    mbarrier_wait((shared + 10240), 0);
    int start = ((lane & 3) * 2);
    int start_1 = ((warp * 16) + (lane >> 2));
    int within = ((int)(((uint)(start_1 >> 3)) - (((((uint)(start_1 >> 3)) * (uint)3) >> (uint)4) * (uint)6)));
    int within_1 = (start_1 & 7);
    int into_patch = ((within * 40) + (within_1 * 2));
    int position = (start_1 >> 3);
    bool inside = (position < 6);
    int position_1 = (start_1 & 7);
    int position_2 = ((start_1 + 8) >> 3);
    bool inside_1 = (position_2 < 6);
    int position_3 = ((start_1 + 8) & 7);
    int stage_b = (shared + 1024);
    alignas(64) uint fragment_a_ptr[4];
    int into_patch_1 = (((((int)((((uint)(start >> 1)) * (uint)3) >> (uint)3)) * -40) + (((int)(((uint)(start >> 1)) - (((((uint)(start >> 1)) * (uint)3) >> (uint)3) * (uint)3))) * -2)) + (start & 1));
    int r_ = ((int)((((uint)(start >> 1)) * (uint)3) >> (uint)3));
    int s_ = ((int)(((uint)(start >> 1)) - (((((uint)(start >> 1)) * (uint)3) >> (uint)3) * (uint)3)));
    int c_ = (start & 1);
    int position_4 = (start + 1);
    int r__1 = ((int)((((uint)(position_4 >> 1)) * (uint)3) >> (uint)3));
    int s__1 = ((int)(((uint)(position_4 >> 1)) - (((((uint)(position_4 >> 1)) * (uint)3) >> (uint)3) * (uint)3)));
    int c__1 = (position_4 & 1);
    uint bits = load_shared_32_bits(((shared + (((into_patch + into_patch_1) + 6) * 2)) + 168));
    fragment_a_ptr[0] = bits;
    uint bits_1 = load_shared_32_bits(((shared + (((into_patch + into_patch_1) + 6) * 2)) + 248));
    fragment_a_ptr[1] = bits_1;
    int within_2 = (start + 8);
    int into_patch_2 = (((((int)((((uint)(within_2 >> 1)) * (uint)3) >> (uint)3)) * -40) + (((int)(((uint)(within_2 >> 1)) - (((((uint)(within_2 >> 1)) * (uint)3) >> (uint)3) * (uint)3))) * -2)) + (within_2 & 1));
    int position_5 = (start + 8);
    int r__2 = ((int)((((uint)(position_5 >> 1)) * (uint)3) >> (uint)3));
    int s__2 = ((int)(((uint)(position_5 >> 1)) - (((((uint)(position_5 >> 1)) * (uint)3) >> (uint)3) * (uint)3)));
    int c__2 = (position_5 & 1);
    int position_6 = (start + 9);
    int r__3 = ((int)((((uint)(position_6 >> 1)) * (uint)3) >> (uint)3));
    int s__3 = ((int)(((uint)(position_6 >> 1)) - (((((uint)(position_6 >> 1)) * (uint)3) >> (uint)3) * (uint)3)));
    int c__3 = (position_6 & 1);
    uint bits_2 = load_shared_32_bits(((shared + (((into_patch + into_patch_2) + 6) * 2)) + 168));
    fragment_a_ptr[2] = bits_2;
    uint bits_3 = load_shared_32_bits(((shared + (((into_patch + into_patch_2) + 6) * 2)) + 248));
    fragment_a_ptr[3] = bits_3;
    alignas(64) uint64_t fragment_b_ptr[1];
    wgmma_describe((&(fragment_b_ptr[0])), stage_b, 0, 8388608, -2147483616);
    #pragma unroll
    for (int register_3 = 0; register_3 < 4; ++register_3) {
      pin_uint32((&(fragment_a_ptr[register_3])));
    }
    wgmma_fence();
    wgmma_from_registers((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
    wgmma_commit();
    wgmma_wait_1();
    alignas(64) uint fragment_a_ptr_1[4];
    int within_3 = ((int)(((uint)(start + 16)) - (((((uint)(start + 16)) * (uint)29) >> (uint)9) * (uint)18)));
    int into_patch_3 = (((((int)((((uint)(within_3 >> 1)) * (uint)11) >> (uint)5)) * -40) + (((int)(((uint)(within_3 >> 1)) - (((((uint)(within_3 >> 1)) * (uint)11) >> (uint)5) * (uint)3))) * -2)) + (within_3 & 1));
    int position_7 = (start + 16);
    int r__4 = ((int)((((uint)(position_7 >> 1)) * (uint)11) >> (uint)5));
    int s__4 = ((int)(((uint)(position_7 >> 1)) - (((((uint)(position_7 >> 1)) * (uint)11) >> (uint)5) * (uint)3)));
    int c__4 = (position_7 & 1);
    bool inside_2 = (position_7 < 18);
    int position_8 = (start + 17);
    int r__5 = ((int)((((uint)(position_8 >> 1)) * (uint)11) >> (uint)5));
    int s__5 = ((int)(((uint)(position_8 >> 1)) - (((((uint)(position_8 >> 1)) * (uint)11) >> (uint)5) * (uint)3)));
    int c__5 = (position_8 & 1);
    bool inside_3 = (position_8 < 18);
    uint bits_4 = load_shared_32_bits(((shared + (((into_patch + into_patch_3) + 6) * 2)) + 168));
    fragment_a_ptr_1[0] = (inside_2 ? bits_4 : (uint)0);
    uint bits_5 = load_shared_32_bits(((shared + (((into_patch + into_patch_3) + 6) * 2)) + 248));
    fragment_a_ptr_1[1] = (inside_2 ? bits_5 : (uint)0);
    int position_9 = (start + 24);
    int r__6 = ((int)((((uint)(position_9 >> 1)) * (uint)11) >> (uint)5));
    int s__6 = ((int)(((uint)(position_9 >> 1)) - (((((uint)(position_9 >> 1)) * (uint)11) >> (uint)5) * (uint)3)));
    int c__6 = (position_9 & 1);
    int position_10 = (start + 25);
    int r__7 = ((int)((((uint)(position_10 >> 1)) * (uint)11) >> (uint)5));
    int s__7 = ((int)(((uint)(position_10 >> 1)) - (((((uint)(position_10 >> 1)) * (uint)11) >> (uint)5) * (uint)3)));
    int c__7 = (position_10 & 1);
    uint bits_6 = load_shared_32_bits(((shared + (((into_patch + into_patch_1) + 6) * 2)) + 88));
    fragment_a_ptr_1[2] = (uint)0;
    uint bits_7 = load_shared_32_bits(((shared + (((into_patch + into_patch_1) + 6) * 2)) + 168));
    fragment_a_ptr_1[3] = (uint)0;
    alignas(64) uint64_t fragment_b_ptr_1[1];
    wgmma_describe((&(fragment_b_ptr_1[0])), stage_b, 1024, 8388608, -2147483616);
    #pragma unroll
    for (int register_4 = 0; register_4 < 4; ++register_4) {
      pin_uint32((&(fragment_a_ptr_1[register_4])));
    }
    wgmma_fence();
    wgmma_from_registers((&(sums_ptr[0])), (&(fragment_a_ptr_1[0])), (&(fragment_b_ptr_1[0])));
    wgmma_commit();
    wgmma_wait_1();
    wgmma_commit();
    wgmma_wait_0();
    sync_warp();
    wgmma_wait_0();
    #pragma unroll
    for (int register_5 = 0; register_5 < 16; ++register_5) {
      pin_float32((&(sums_ptr[register_5])));
    }
    sync_threads(1, 128);
    #pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
      store_shared_float32x2((shared + ((((warp * 16) + ((lane >> 2) + ((pair & 1) * 8))) * 160) + ((((lane & 3) * 2) + ((pair >> 1) * 8)) * 4))), (&(sums_ptr[(pair * 2)])));
    }
    sync_threads(1, 128);
    #pragma unroll 4
    for (int turn = 0; turn < 2; ++turn) {
      int line_1 = ((((int)threadIdx.x) >> 2) + (turn * 32));
      int position_11 = (line_1 >> 3);
      bool inside_4 = (position_11 < 6);
      int position_12 = (line_1 & 7);
      int position_13 = ((((int)threadIdx.x) & 3) * 8);
      if (inside_4) {
        alignas(64) float total_ptr[8];
        total_ptr[0] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[1] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[2] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[3] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[4] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[5] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[6] = 0x0p+0f/*0.000000e+00*/;
        total_ptr[7] = 0x0p+0f/*0.000000e+00*/;
        int address = (shared + ((line_1 * 160) + (((((int)threadIdx.x) & 3) * 8) * 4)));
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
        int position_14 = (line_1 >> 3);
        bool inside_5 = (position_14 < 6);
        int position_15 = (line_1 & 7);
        int position_16 = ((((int)threadIdx.x) & 3) * 8);
        if (inside_5) {
          store_global_uint32_16_bytes(out_data, (((((((int)blockIdx.x) * 1536) + (position_14 * 256)) + (position_15 * 32)) + position_16) * 2), (&(results_ptr[0])));
        }
      }
    }
  }
}
