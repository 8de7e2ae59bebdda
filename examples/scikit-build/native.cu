#include <nccl.h>

__global__ void Fill(float* values, float value) { values[threadIdx.x] = value; }

// Sets up to 1,024 floats in device memory. Returns a cudaError_t.
extern "C" int fill(float* values, int count, float value) {
  Fill<<<1, count>>>(values, value);
  return cudaDeviceSynchronize();
}

// Returns NCCL's version as one number, such as 22809 for 2.28.9.
extern "C" int linked_nccl_version() {
  int number = 0;
  ncclGetVersion(&number);
  return number;
}
