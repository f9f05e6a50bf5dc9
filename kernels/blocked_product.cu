// C = A x B for square matrices whose side is a multiple of 64, in blocks of 16 x 16 threads. Each
// thread keeps 4 x 4 sums in registers, and loads the next tiles while it works on these.
extern "C" __global__ void blocked_product(const float *a, const float *b, float *c, int n) {
  __shared__ float4 rows[16][16], columns[16][16];
  int x = threadIdx.x, y = threadIdx.y, top = 64 * blockIdx.y, left = 64 * blockIdx.x;
  auto load_rows = [&](int start) {
    const float *first = a + (top + 4 * y) * n + start + x;
    return make_float4(first[0], first[n], first[2 * n], first[3 * n]);
  };
  auto load_columns = [&](int start) { return *(const float4 *)(b + (start + y) * n + left + 4 * x); };
  float4 next_rows = load_rows(0), next_columns = load_columns(0), sums[4] = {};
  for (int start = 16; start <= n; start += 16) {
    rows[x][y ^ x] = next_rows;
    columns[y][x] = next_columns;
    __syncthreads();
    if (start < n) next_rows = load_rows(start), next_columns = load_columns(start);
#pragma unroll
    for (int k = 0; k < 16; k++) {
      float4 row = rows[k][y ^ k], column = columns[k][x];
      float factors[] = {row.x, row.y, row.z, row.w};
      for (int i = 0; i < 4; i++) {
        sums[i].x += factors[i] * column.x;
        sums[i].y += factors[i] * column.y;
        sums[i].z += factors[i] * column.z;
        sums[i].w += factors[i] * column.w;
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++) *(float4 *)(c + (top + 4 * y + i) * n + left + 4 * x) = sums[i];
}
