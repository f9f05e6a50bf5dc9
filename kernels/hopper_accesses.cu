// One asynchronous access of each kind that `check` follows, for sm_90a. Each kernel takes a buffer,
// a number that places the access, and another buffer. Offsets count from dynamic shared memory.
#include <cstdint>

#define KERNEL(name) extern "C" __global__ void name(char *object, uint64_t number, int *out)

extern __shared__ __align__(1024) char tile[];
__device__ uint32_t at(uint32_t offset) { return __cvta_generic_to_shared(tile) + offset; }

__device__ void load(uint32_t to, const char *from, uint32_t bytes, uint32_t barrier) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at(0)));
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(at(to)), "l"(from), "r"(bytes), "r"(at(barrier)) : "memory");
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(at(0)));
}

KERNEL(load_from) { load(16, object + number, 32, 0); }
KERNEL(load_into) { load(number, object, 32, 0); }
KERNEL(load_signalling) { load(16, object, 32, number); }

KERNEL(store_of_length) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
               ::"l"(object), "r"(at(0)), "r"(uint32_t(number)) : "memory");
}

KERNEL(load_tensor_into) {
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0}], [%2];"
               ::"r"(at(number)), "l"(object), "r"(at(0)) : "memory");
}

KERNEL(set_up) { asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at(number))); }
KERNEL(arrive_at) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(number))); }

// `number` is the descriptor of B, which has 32 columns. A lies at the start.
template <int is_transposed> __device__ void multiply(uint64_t number, int *out) {
  unsigned sums[8];
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n32k16.f16.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 0, 1, 1, 0, %10;\n"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3]), "=r"(sums[4]), "=r"(sums[5]), "=r"(sums[6]), "=r"(sums[7])
               : "l"(uint64_t(at(0) >> 4)), "l"(number + (at(0) >> 4)), "n"(is_transposed));
  *out = sums[0];
}

KERNEL(multiply_plain) { multiply<0>(number, out); }
KERNEL(multiply_transposed) { multiply<1>(number, out); }
