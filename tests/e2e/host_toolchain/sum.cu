#include <cublas_v2.h>

#include <cstdio>
#include <cub/device/device_reduce.cuh>

// Prints the major version of cuBLAS. The reduction is linked, but needs a GPU and so is not called.
int main(int count, char**) {
  size_t bytes = 0;
  if (count > 1) cub::DeviceReduce::Sum(nullptr, bytes, &count, &count, 1);
  int version = 0;
  cublasGetProperty(MAJOR_VERSION, &version);
  std::printf("cuBLAS %d\n", version);
}
