#include <cub/block/block_reduce.cuh>

__global__ void Sum(int* value) { *value = cub::BlockReduce<int, 32>().Sum(*value); }

int main() {}
