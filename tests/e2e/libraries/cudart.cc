#include HEADER

int main() { return cudaGetErrorName(cudaErrorInvalidValue)[9] != 'I'; }
