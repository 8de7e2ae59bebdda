#include <nccl.h>

const char* error_name(int* version) { return ncclGetVersion(version) ? cudaGetErrorName(cudaErrorUnknown) : nullptr; }
