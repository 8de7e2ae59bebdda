#include <cstdio>
#include <cub/block/block_reduce.cuh>

__global__ void Reduce(float* values) {
  using Block = cub::BlockReduce<float, 32>;
  __shared__ Block::TempStorage storage;
  *values = Block(storage).Sum(rsqrtf(values[threadIdx.x]));
}

// The kernel is linked, but needs a GPU and so is not launched.
int main(int count, char**) {
  if (count > 1) Reduce<<<1, 32>>>(nullptr);
  std::printf("compiled by clang %d\n", __clang_major__);
}
