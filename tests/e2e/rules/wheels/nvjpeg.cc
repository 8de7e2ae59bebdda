#include <nvjpeg.h>

extern "C" int works() {
  int major = 0;
  return nvjpegGetProperty(MAJOR_VERSION, &major) == 0 && major > 0;
}
