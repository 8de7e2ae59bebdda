#include "twice.cuh"

__global__ void TheKernel(int* value) { *value = twice(*value); }

int main(int argc, char**) {
  if (argc > 1) TheKernel<<<1, 1>>>(nullptr);
}
