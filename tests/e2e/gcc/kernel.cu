__global__ void TheKernel() {}

void Launch() { TheKernel<<<1, 1>>>(); }
