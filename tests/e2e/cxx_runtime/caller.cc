// Links the library, or with LOAD_AT_RUN_TIME loads the one that its argument names.
#include <dlfcn.h>

#include "library.h"

int main(int, [[maybe_unused]] char** arguments) {
#ifdef LOAD_AT_RUN_TIME
  void* const handle = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  if (!handle) return std::puts(dlerror());
  const Side& library = *reinterpret_cast<decltype(&LibrarySide)>(dlsym(handle, "LibrarySide"))();
#else
  const Side& library = *LibrarySide();
#endif
  kThisSide.exercise(library);
  library.exercise(kThisSide);
}
