#include <nccl.h>

__device__ int twice(int value);

__global__ void TheKernel(int* value) { *value = twice(*value); }

int nccl_version(int* on_device) {
  if (on_device) TheKernel<<<1, 1>>>(on_device);
  int version = 0;
  ncclGetVersion(&version);
  return version;
}
