/* A pass in C: it puts a short sleep before each fence that stands in a loop.
 *
 *     cc -shared -fPIC -I crates/pass-sdk/include examples/c-pass/nap.c -o passes/nap.so
 */
#include <stdlib.h>
#include <string.h>

#include "sass2mlir.h"

static bool equals(SassText text, const char *word) {
  return text.length == strlen(word) && memcmp(text.data, word, text.length) == 0;
}

/* What the host returns lasts only until the next call, so a list that is walked is copied. */
static uint32_t *copy(SassList list) {
  uint32_t *handles = calloc(list.length + 1, sizeof *handles); /* SASS_NONE ends it. */
  if (!handles)
    abort();
  return memcpy(handles, list.data, list.length * sizeof *handles);
}

static void run(void *state, const SassHost *host, SassContext *context) {
  (void)state;
  SassBlock *blocks = copy(host->blocks(context));
  for (SassBlock *block = blocks; *block; block++) {
    if (host->loop_depth(context, *block) == 0)
      continue;
    SassOp *ops = copy(host->ops(context, *block));
    for (SassOp *op = ops; *op; op++)
      if (equals(host->mnemonic(context, *op), "MEMBAR") &&
          !host->insert(context, SASS_BEFORE, *op, SASS_TEXT("NANOSLEEP 0x64"), (SassList){0}))
        host->refuse(context, host->last_error(context));
    free(ops);
  }
  free(blocks);
  host->describe_change(context, SASS_TEXT("fences in loops slowed down"));
}

const SassPass *sass2mlir_pass(void) {
  static const SassPass pass = {.abi_version = SASS_ABI_VERSION, .name = {"nap", 3}, .run = run};
  return &pass;
}
