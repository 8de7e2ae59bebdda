#include <cuda_runtime_api.h>

#include <vector>

#include "host/inner.h"
#include "tools/kernel.h"

int layered() { return clamp(inner(), nullptr); }
