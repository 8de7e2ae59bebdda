__global__ void PlainKernel(int* x) { *x = 1; }
