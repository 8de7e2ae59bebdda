// Passes if the library, the header and the argument agree on NCCL's version.
#include <nccl.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  int version = 0;
  ncclGetVersion(&version);
  std::printf("library %d, header %d\n", version, NCCL_VERSION_CODE);
  return argc == 2 && version == NCCL_VERSION_CODE && version == std::atoi(argv[1]) ? 0 : 1;
}
