// Reads of global memory that nothing wrote.
#include "suite.cuh"

KERNEL accumulate(int *sum, int *out) { *out = atomicAdd(sum, 1); }

// Memory that an earlier owner left its values in, where the allocator hands it out again.
static int *used(const Allocator &from) {
  from.filled(EVEN, OWN);
  from.release(from.filled(EVEN, FOREIGN));
  require();
  return from.reserve(EVEN);
}

static bool last_word_differs(const int *object) {
  return attempt([&] { load(object, EVEN - 1); }) || result() != OWN;
}

void add_uninitialized_reads(Cases &cases) {
  auto add = [&](const char *name, const Allocator &from, std::function<bool(bool)> run) {
    cases.push_back({name, "uninitialized", from.space, from.name, "same object", run});
  };
  add("copy_sized_in_words", DEVICE, [](bool faulty) {
    int *object = used(DEVICE);
    std::vector<int> words(EVEN, OWN);
    require(cudaMemcpy(object, words.data(), faulty ? EVEN : EVEN * sizeof(int), cudaMemcpyHostToDevice));
    return last_word_differs(object);
  });
  add("kernel_leaves_tail", DEVICE, [](bool faulty) {
    int *object = used(DEVICE);
    fill(object, EVEN - faulty, OWN);
    return last_word_differs(object);
  });
  add("async_never_set", STREAM_ORDERED, [](bool faulty) {
    int *object = used(STREAM_ORDERED);
    if (!faulty) require(cudaMemsetAsync(object, OWN & 0xff, EVEN * sizeof(int), 0));
    return last_word_differs(object);
  });
  add("sum_never_zeroed", DEVICE, [](bool faulty) {
    int *sum = used(DEVICE);
    if (!faulty) require(cudaMemset(sum, 0, sizeof(int)));
    return attempt([&] { accumulate<<<1, 1>>>(sum, results); }) || result();
  });
}
