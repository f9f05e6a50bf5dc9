// Holds two fatbins as nvcc lays them out, and prints what the CUDA runtime would be given.
#include <stdio.h>

__asm__(".pushsection .nv_fatbin, \"a\"\n"
        ".balign 8\n first: .incbin \"fatbin\"\n"
        ".balign 8\n second: .incbin \"fatbin\"\n"
        ".popsection");

struct header { unsigned magic, version_and_size; unsigned long body_size; };
extern const struct header first, second;

struct wrapper { int magic, version; const struct header *fatbin; void *prelinked; };
__attribute__((section(".nvFatBinSegment"))) volatile struct wrapper wrappers[] = {
    {0x466243b1, 1, &first, 0},
    {0x466243b1, 1, &second, 0},
};

int main(void) {
  for (int i = 0; i < 2; i++)
    fwrite(wrappers[i].fatbin, 1, sizeof first + wrappers[i].fatbin->body_size, stdout);
}
