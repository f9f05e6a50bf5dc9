// For a device function that the `call` pass links into kernels: sends records to the host.
#pragma once

#include <type_traits>

// The host reads this ring as kernels run. `crates/link/src/ring.rs` has the same layout.
struct Sass2mlirRing {
  static constexpr unsigned SLOTS = 1 << 16, VALUES = 7;
  unsigned long long taken;     // How many records the host has read.
  unsigned long long patience;  // For how many naps a thread waits while that stands still.
  unsigned long long unused[6];
  // The number of the lap from 1 and the types of the values, and then the values.
  unsigned long long slots[SLOTS][1 + VALUES];
};
extern __device__ volatile Sass2mlirRing __sass2mlir_ring;

// What threads share is in device memory, which is much nearer.
struct Sass2mlirStream {
  unsigned long long sent;
  volatile unsigned long long taken, is_closed;
};
__device__ Sass2mlirStream __sass2mlir_stream;

namespace sass2mlir {
namespace detail {

using Word = unsigned long long;

template <class T> __device__ constexpr Word type_of() {
  return std::is_pointer_v<T> ? 4 : std::is_floating_point_v<T> ? 3 : std::is_signed_v<T> ? 2 : 1;
}

template <class T> __device__ void put(volatile Word *place, T value) {
  if constexpr (std::is_floating_point_v<T>) *place = __double_as_longlong(value);
  else *place = (Word)value;
}

// Waits until the host has read the slot of `ticket`. A thread that gives up leaves a gap, and
// so closes the stream for all.
__device__ inline bool has_room(Word ticket) {
  Word taken = __sass2mlir_stream.taken;
#pragma unroll 1
  for (Word naps = 0; ticket >= taken + Sass2mlirRing::SLOTS; naps++) {
    if (__sass2mlir_stream.is_closed) return false;
    Word latest = __sass2mlir_ring.taken;
    if (latest != taken) {
      __sass2mlir_stream.taken = taken = latest;
      naps = 0;
    } else if (naps > __sass2mlir_ring.patience) {
      __sass2mlir_stream.is_closed = 1;
    } else {
      __nanosleep(1000000);
    }
  }
  return true;
}

}  // namespace detail

// Sends one record of up to seven integers, floats and pointers.
template <class... T> __device__ void send(T... values) {
  static_assert(sizeof...(T) <= Sass2mlirRing::VALUES, "a record has at most seven values");
  using namespace detail;
  Word ticket = atomicAdd(&__sass2mlir_stream.sent, 1);
  if (!has_room(ticket)) return;
  volatile Word *slot = __sass2mlir_ring.slots[ticket % Sass2mlirRing::SLOTS];
  Word head = (ticket / Sass2mlirRing::SLOTS + 1) << 32;
  int count = 0;
  ((head |= type_of<T>() << 4 * count, put(slot + ++count, values)), ...);
  __threadfence_system();
  slot[0] = head;
}

}  // namespace sass2mlir
