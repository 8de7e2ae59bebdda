#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>

#include <cstdio>

__global__ void Nothing() {}

// Prints the versions of NCCL and cuBLAS. The driver and the kernel are linked, but need a GPU and so are not called.
int main(int count, char**) {
  if (count > 1) {
    cuInit(0);
    Nothing<<<1, 1>>>();
  }
  int nccl = 0, cublas = 0;
  ncclGetVersion(&nccl);
  cublasGetProperty(MAJOR_VERSION, &cublas);
  std::printf("%d %d\n", nccl, cublas);
}
