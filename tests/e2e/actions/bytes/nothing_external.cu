#include "bytes/shuffle.cuh"

namespace {
__global__ void TheKernel(int* value) { *value = shuffle(*value); }

const bool is_started = (TheKernel<<<1, 1>>>(nullptr), true);
}  // namespace
