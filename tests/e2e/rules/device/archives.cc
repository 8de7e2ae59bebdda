#include <nvJitLink.h>

extern "C" void culibosInit();

int main(int argc, char**) {
  if (argc > 1) culibosInit();
  unsigned major = 0, minor = 0;
  return nvJitLinkVersion(&major, &minor) != NVJITLINK_SUCCESS || major != 13;
}
