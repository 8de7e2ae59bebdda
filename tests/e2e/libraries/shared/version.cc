#include <nccl.h>

int get_version(int* version) { return ncclGetVersion(version); }
