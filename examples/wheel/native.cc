#include <cublas_v2.h>
#include <nccl.h>

extern "C" int nccl_version_code() {
  int code = 0;
  return ncclGetVersion(&code) == ncclSuccess ? code : -1;
}

extern "C" int cublas_major() {
  int major = 0;
  return cublasGetProperty(MAJOR_VERSION, &major) == CUBLAS_STATUS_SUCCESS ? major : -1;
}
