#include <dlfcn.h>

#include HEADER

// cuDNN loads these by name when it needs them, which only works if they are loaded already.
static bool is_loaded(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

int main() {
  return cudnnGetVersion() != 91300 || !is_loaded("libcudnn_cnn.so.9") || !is_loaded("libcublasLt.so.13");
}
