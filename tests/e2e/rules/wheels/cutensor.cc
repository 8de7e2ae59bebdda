#include <cutensor.h>

extern "C" int works() { return cutensorGetVersion() == CUTENSOR_VERSION; }
