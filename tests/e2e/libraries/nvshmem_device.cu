#include <nvshmem.h>

__global__ void Identify(int* value) { *value = nvshmem_my_pe(); }

// The tests run without a GPU. Starting is enough to register the linked device code.
int main(int argc, char**) {
  if (argc > 1) Identify<<<1, 1>>>(nullptr);
}
