#include "device/twice.cuh"

#if !defined(FROM_HOST_DEFINES) || !defined(FROM_HOST_LOCAL_DEFINES)
#error "a define is missing"
#endif

extern "C" void from_host_linkopts();

__global__ void Kernel(int* value) { *value = twice(*value); }

int main(int argc, char**) {
  if (argc > 2) from_host_linkopts();
  return argc != 2;
}
