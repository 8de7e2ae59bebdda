#include <nccl.h>

extern "C" int nccl_version_code() {
  int code = 0;
  return ncclGetVersion(&code) == ncclSuccess ? code : -1;
}
