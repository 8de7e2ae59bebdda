#include <factor.h>

#if !defined(ONLY_HERE) || !defined(FROM_HOST_COPTS)
#error "a define is missing"
#endif

#ifdef NDEBUG
extern "C" void built_without_assertions() {}
#endif

__global__ void Scale(float* value) { *value *= kFactor; }

const char* text() { return TEXT; }
