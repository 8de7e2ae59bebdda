#include <nccl.h>

#include <cstdio>

int main() {
  int version = 0;
  ncclGetVersion(&version);
  std::printf("CUDA %d, NCCL %d\n", CUDART_VERSION, version);
}
