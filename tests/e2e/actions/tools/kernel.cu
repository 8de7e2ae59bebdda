#include "tools/kernel.h"

#include <limit.h>

__host__ __device__ int from_objects(int value);

__global__ void TheKernel(int* value) { *value = from_objects(threadIdx.x + FROM_COPTS); }

int clamp(int value, int* on_device) {
  if (on_device) {
    TheKernel<<<1, 1>>>(on_device);
  }
  return value < kLimit ? from_objects(value) : kLimit;
}
