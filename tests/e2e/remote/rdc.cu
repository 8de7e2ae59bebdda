__device__ int twice(int x) { return 2 * x; }

__global__ void RelocatableKernel(int* x) { *x = twice(*x); }
