#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdio>

// The driver is linked, but needs a GPU and so is not called.
void PrintVersions(bool has_gpu) {
  if (has_gpu) cuInit(0);
  int nccl = 0, cublas = 0, runtime = 0;
  ncclGetVersion(&nccl);
  cublasGetProperty(MAJOR_VERSION, &cublas);
  cudaRuntimeGetVersion(&runtime);
  std::printf("%d %d\n", nccl, runtime == CUDART_VERSION ? cublas : -1);
}
