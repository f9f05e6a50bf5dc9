// WSL's libcuda.so.1: it opens the file REAL, and forwards each of CALLS to it.
#include <dlfcn.h>

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define FORWARD(name) \
  int name(PARAMETERS) { return ((int (*)(PARAMETERS))dlsym(dlopen(REAL, RTLD_NOW), #name))(a, b, c, d, e, f, g, h, i, j, k); }

CALLS
