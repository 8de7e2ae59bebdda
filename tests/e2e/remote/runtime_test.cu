#include <stdexcept>

// It loads the CUDA runtime and the C++ runtime, neither of which the worker has.
int main() {
  try {
    throw std::runtime_error("unwound");
  } catch (const std::exception&) {
    int version = 0;
    cudaRuntimeGetVersion(&version);
    return version == CUDART_VERSION ? 0 : 1;
  }
}
