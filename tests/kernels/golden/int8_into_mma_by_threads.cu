// dense:m=100,n=56,k=200 on H100
// schedule: intrinsic=mma_int8_int32 shape=8x8x16 merge=1 mapping=i=m j=n k=k warps_m=1 frags_m=1 warps_n=1 frags_n=1 tile_k=16 warps_k=1 inline_a=1 inline_b=1 vector_bytes=8 producers=4 split_k=1 split_mode=none multicast=none keep=none crews=1 registers=even tail_split=1 raster=1 store=staged unroll=1 stages=1
// launch: kernel=amos_main blocks=91 threads=160 cluster_blocks=1 shared_bytes=528 arguments=a,w,out
// demand: cycle_us=0.000569801 sm_share=0.689394 is_outrun=1 dram_us=0.0178667 l2_scale=1 tiles_per_sm=1 mean_tiles_per_sm=1 resident=1 steps=13 cluster_blocks=1 tensor_us=0.00016896 consumer_warps=1 loader_warps=4 specialised=1 stages=1 instructions=1 chains=1 shared_read_bytes=256 landing_bytes=256 l2_bytes=313.846 narrowest_panel_bytes=16 async_vectors=1 unroll=1 outputs=64 output_bytes=256 staged_bytes=512 store_instructions=0.5 is_staged=1 register_headroom=217 tile_m=8 tile_n=8 tile_k=16 raster=1 warps_k=1
// estimate: latency_us=10.6995 bound=memory registers=38 shared_bytes=528 threads=160 blocks=91 blocks_per_sm=9 occupancy=0.078125 waves=0.0765993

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

__device__ __forceinline__ void copy_async_8(int address, const uchar* buffer, int64_t offset, bool valid) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" :  : "r"(address), "l"(buffer + offset), "r"(valid ? 8 : 0) : "memory");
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

__device__ __forceinline__ void ldmatrix_x1(uint* into, int address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(into[0]) : "r"(address) : "memory");
}

__device__ __forceinline__ void mma_sync(int* c, const uint* a, const uint* b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(c[0]), "+r"(c[1]) : "r"(a[0]), "r"(b[0]) : "memory");
}

__device__ __forceinline__ void sync_warp() {
  __syncwarp();
}

__device__ __forceinline__ void mbarrier_arrive(int barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :  : "r"(barrier) : "memory");
}

__device__ __forceinline__ void store_shared_int32x2(int address, const int* values) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" :  : "r"(address), "r"(values[0]), "r"(values[1]) : "memory");
}

__device__ __forceinline__ void load_shared_int32x4(int* into, int address) {
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3]) : "r"(address) : "memory");
}

__device__ __forceinline__ void store_global_uint32_16_bytes(uchar* buffer, int64_t offset, const uint* values) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" :  : "l"(buffer + offset), "r"(values[0]), "r"(values[1]), "r"(values[2]), "r"(values[3]) : "memory");
}

extern "C" __global__ void __launch_bounds__(160, 1) amos_main(uchar* __restrict__ a_data, uchar* __restrict__ w_data, uchar* __restrict__ out_data) {
  int lane = (((int)threadIdx.x) & 31);
  int warp = warp_uniform((((int)threadIdx.x) >> 5));
  int shared = shared_base();
  if (warp == 1) {
    if (elect_one()) {
      mbarrier_init((shared + 512), 128);
      mbarrier_init(((shared + 512) + 8), 32);
      mbarrier_publish();
    }
  }
  sync_threads(0, 160);
  if (1 <= warp) {
    int band = ((int)((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10));
    int band_1 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10) * (uint)7)));
    #pragma unroll 1
    for (int step = 0; step < 13; ++step) {
      int full = (shared + 512);
      mbarrier_wait(((shared + 512) + 8), ((step & 1) ^ 1));
      int line = ((((int)threadIdx.x) - 32) >> 1);
      if (line < 8) {
        int position = ((band * 8) + line);
        bool inside = (position < 100);
        int position_1 = ((step * 16) + (((((int)threadIdx.x) - 32) & 1) * 8));
        bool inside_1 = (position_1 < 200);
        copy_async_8((shared + ((line * 16) + (((((int)threadIdx.x) - 32) & 1) * 8))), a_data, ((position * 200) + position_1), (inside && inside_1));
      }
      int line_1 = ((((int)threadIdx.x) - 32) >> 1);
      if (line_1 < 8) {
        int position_2 = ((band_1 * 8) + line_1);
        bool inside_2 = (position_2 < 56);
        int position_3 = ((step * 16) + (((((int)threadIdx.x) - 32) & 1) * 8));
        bool inside_3 = (position_3 < 200);
        copy_async_8(((shared + 128) + ((line_1 * 16) + (((((int)threadIdx.x) - 32) & 1) * 8))), w_data, ((position_2 * 200) + position_3), (inside_2 && inside_3));
      }
      mbarrier_arrive_after_copies(full);
    }
    copy_commit();
    copy_wait_0();
  } else {
    int band_2 = ((int)((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10));
    int band_3 = ((int)(((uint)((int)blockIdx.x)) - (((((uint)((int)blockIdx.x)) * (uint)147) >> (uint)10) * (uint)7)));
    alignas(64) int sums_ptr[2];
    #pragma unroll
    for (int register_1 = 0; register_1 < 2; ++register_1) {
      sums_ptr[register_1] = 0;
    }
    #pragma unroll 1
    for (int step_1 = 0; step_1 < 13; ++step_1) {
      mbarrier_wait((shared + 512), (step_1 & 1));
      int stage_b = (shared + 128);
      alignas(64) uint fragment_a_ptr[1];
      ldmatrix_x1((&(fragment_a_ptr[0])), (shared + ((lane & 7) * 16)));
      alignas(64) uint fragment_b_ptr[1];
      ldmatrix_x1((&(fragment_b_ptr[0])), (stage_b + ((lane & 7) * 16)));
      mma_sync((&(sums_ptr[0])), (&(fragment_a_ptr[0])), (&(fragment_b_ptr[0])));
      sync_warp();
      mbarrier_arrive(((shared + 512) + 8));
    }
    sync_threads(1, 32);
    store_shared_int32x2((shared + (((lane >> 2) * 64) + (((lane & 3) * 2) * 4))), (&(sums_ptr[0])));
    sync_threads(1, 32);
    int line_2 = (((int)threadIdx.x) >> 1);
    int position_4 = ((band_2 * 8) + line_2);
    bool inside_4 = (position_4 < 100);
    int position_5 = ((band_3 * 8) + ((((int)threadIdx.x) & 1) * 4));
    if ((line_2 < 8) && inside_4) {
      alignas(64) int total_ptr[4];
      total_ptr[0] = 0;
      total_ptr[1] = 0;
      total_ptr[2] = 0;
      total_ptr[3] = 0;
      int address = (shared + ((line_2 * 64) + (((((int)threadIdx.x) & 1) * 4) * 4)));
      alignas(64) int part_ptr[4];
      load_shared_int32x4((&(part_ptr[0])), address);
      total_ptr[0] = (total_ptr[0] + part_ptr[0]);
      total_ptr[1] = (total_ptr[1] + part_ptr[1]);
      total_ptr[2] = (total_ptr[2] + part_ptr[2]);
      total_ptr[3] = (total_ptr[3] + part_ptr[3]);
      uint word = ((uint)total_ptr[0]);
      uint word_1 = ((uint)total_ptr[1]);
      uint word_2 = ((uint)total_ptr[2]);
      uint word_3 = ((uint)total_ptr[3]);
      alignas(64) uint results_ptr[4];
      results_ptr[0] = word;
      results_ptr[1] = word_1;
      results_ptr[2] = word_2;
      results_ptr[3] = word_3;
      int position_6 = ((band_2 * 8) + line_2);
      bool inside_5 = (position_6 < 100);
      int position_7 = ((band_3 * 8) + ((((int)threadIdx.x) & 1) * 4));
      if (inside_5) {
        store_global_uint32_16_bytes(out_data, (((position_6 * 56) + position_7) * 4), (&(results_ptr[0])));
      }
    }
  }
}
