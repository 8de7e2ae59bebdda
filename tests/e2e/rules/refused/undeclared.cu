#include "for_host.h"
#ifdef __CUDA_ARCH__
#include "../refused/for_device.h"
#endif
