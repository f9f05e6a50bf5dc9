// Usage: violations list | violations faulty CASE | violations repaired CASE
// Prints a line of JSON when a case reaches its violation, and another when it ends.
#include "suite.cuh"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

int *results;
static const char *running = "";

static void say(const char *stage) {
  printf("{\"case\": \"%s\", \"stage\": \"%s\"}\n", running, stage);
  fflush(stdout);
}

void require(cudaError_t status) {
  if (!status) status = cudaGetLastError();
  if (!status) status = cudaDeviceSynchronize();
  if (!status) return;
  fprintf(stderr, "%s: %s\n", running, cudaGetErrorName(status));
  say("set-up failed");
  exit(2);
}

bool attempt(const std::function<void()> &step) {
  require();
  say("reached");
  step();
  bool refused = cudaGetLastError();
  if (cudaDeviceSynchronize()) {
    say("showed");
    exit(0);
  }
  return refused;
}

int result(int index) {
  int value;
  require(cudaMemcpy(&value, results + index, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

int main(int count, char **words) {
  Cases cases;
  for (auto add : {add_global_overflows, add_variable_overflows, add_lifetimes,
                   add_uninitialized_reads, add_races, add_hopper_accesses, add_pools})
    add(cases);

  std::string mode = count > 1 ? words[1] : "";
  if (mode == "list") {
    for (const Case &it : cases)
      printf("{\"name\": \"%s\", \"error\": \"%s\", \"space\": \"%s\", \"allocator\": \"%s\", "
             "\"victim\": \"%s\"}\n", it.name.c_str(), it.error, it.space, it.allocator, it.victim);
    return 0;
  }
  if (count != 3 || (mode != "faulty" && mode != "repaired")) {
    fprintf(stderr, "usage: violations list | faulty CASE | repaired CASE\n");
    return 2;
  }
  running = words[2];
  auto found = std::find_if(cases.begin(), cases.end(), [](auto &it) { return it.name == running; });
  if (found == cases.end()) {
    fprintf(stderr, "no such case: %s\n", running);
    return 2;
  }
  require(cudaMalloc(&results, EVEN * sizeof(int)));
  require(cudaMemset(results, 0, EVEN * sizeof(int)));
  say(found->run(mode == "faulty") ? "showed" : "silent");
}
