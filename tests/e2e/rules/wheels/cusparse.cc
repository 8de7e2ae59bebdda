#include <cusparse.h>

extern "C" int works() {
  int major = 0;
  return cusparseGetProperty(MAJOR_VERSION, &major) == 0 && major > 0;
}
