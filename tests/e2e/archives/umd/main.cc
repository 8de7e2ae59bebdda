#include <dlfcn.h>

extern "C" int driver();

int main() { return driver() != 7 || !dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), "driver"); }
