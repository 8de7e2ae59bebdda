#include <thrust/version.h>

#include "third_party/gpus/cuda/include/nv/target"

int main(int, char** argv) { return MINE + TARGET != argv[1][0] - '0'; }
