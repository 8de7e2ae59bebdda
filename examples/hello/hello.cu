// Adds up 1 to 32 on a GPU. On a machine that has none, it still starts, and says so.
#include <cuda_runtime.h>

#include <cstdio>

__global__ void AddUp(int* sum) { atomicAdd(sum, threadIdx.x + 1); }

int main() {
  int version = 0;
  cudaRuntimeGetVersion(&version);
  std::printf("Hello from CUDA %d.%d.\n", version / 1000, version % 1000 / 10);

  int gpus = 0;
  if (cudaError_t error = cudaGetDeviceCount(&gpus); error != cudaSuccess) {
    std::printf("There is no GPU to run the kernel on: %s.\n", cudaGetErrorString(error));
    return 0;
  }

  int* sum = nullptr;
  cudaError_t error = cudaMallocManaged(&sum, sizeof *sum);
  if (error == cudaSuccess) {
    *sum = 0;
    AddUp<<<1, 32>>>(sum);
    error = cudaGetLastError();
  }
  if (error == cudaSuccess) error = cudaDeviceSynchronize();
  if (error != cudaSuccess) {
    std::printf("The kernel failed: %s.\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("The GPU says that 1 + 2 + ... + 32 = %d.\n", *sum);
}
