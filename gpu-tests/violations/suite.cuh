// What the cases share. A case is a small program with one violation, and runs either faulty or
// repaired. It returns whether the error showed: a victim changed, a foreign value was read, a
// call failed or a result was lost.
#pragma once

#include <cstddef>
#include <cuda_runtime.h>
#include <functional>
#include <string>
#include <vector>

#define KERNEL extern "C" __global__ void

// What an object holds, what its victim holds, and what a stray store writes.
constexpr int OWN = 0x11111111, FOREIGN = 0x22222222, STRAY = 0x33333333;
// An object of EVEN words fills its allocator's granule, and one of ODD words leaves padding.
constexpr int EVEN = 128, ODD = 100;

struct Case {
  std::string name;
  const char *error, *space, *allocator, *victim;
  std::function<bool(bool faulty)> run;
};
using Cases = std::vector<Case>;

void add_global_overflows(Cases &), add_variable_overflows(Cases &), add_lifetimes(Cases &),
    add_uninitialized_reads(Cases &), add_races(Cases &), add_hopper_accesses(Cases &), add_pools(Cases &);

// Ends the program as a failed set-up, unless `status` and all work so far are good.
void require(cudaError_t status = cudaSuccess);
// Runs the step that holds the violation, and returns whether a call failed. A fault that takes the
// context with it ends the case at once.
bool attempt(const std::function<void()> &step);

struct Allocator {
  const char *name, *space;
  int *(*reserve)(int words);
  // Leaves a failure for `require` or `attempt` to find.
  void (*release)(int *);

  int *filled(int words, int value) const;
};
extern const Allocator DEVICE, PINNED, STREAM_ORDERED, IN_KERNEL, MANAGED;
inline const Allocator *const ALLOCATORS[] = {&DEVICE, &PINNED, &STREAM_ORDERED, &IN_KERNEL, &MANAGED};

// EVEN words for a kernel's results, zeroed before the case, and one of them read back.
extern int *results;
int result(int index = 0);

// Each of these launches one kernel, which is correct for arguments that are.
void store(int *object, ptrdiff_t index);
void load(const int *object, ptrdiff_t index);  // into result 0
void fill(int *object, int words, int value);
bool holds(const int *object, int words, int value);

// The index at which `object` would reach `victim`.
inline ptrdiff_t reach(const int *object, const int *victim) {
  return ((ptrdiff_t)victim - (ptrdiff_t)object) / (ptrdiff_t)sizeof(int);
}

template <class T> T *on_device(const T &value) {
  T *copy;
  require(cudaMalloc(&copy, sizeof(T)));
  require(cudaMemcpy(copy, &value, sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}
