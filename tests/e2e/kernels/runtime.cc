#include <cuda_runtime.h>

int main() { return cudaGetErrorName(cudaErrorInvalidValue)[9] != 'I'; }
