#include <nccl.h>

// This file has no external definition, from which nvcc could derive the names that it makes up.
namespace {
__global__ void TheKernel(int* value) { *value = 1; }

int version = 0;
const bool is_started = ncclGetVersion(&version) != ncclSuccess && (TheKernel<<<1, 1>>>(nullptr), true);
}  // namespace
