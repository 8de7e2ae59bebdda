#include "third_party/nvshmem/nvshmem_host.h"

int main() {
  int major, minor;
  nvshmem_info_get_version(&major, &minor);
}
