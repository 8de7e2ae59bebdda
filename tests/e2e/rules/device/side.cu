#include "twice.cuh"

namespace SIDE {
__global__ void Kernel(int* value) { *value = twice(*value); }

void launch(int* value) { Kernel<<<1, 1>>>(value); }
}  // namespace SIDE
