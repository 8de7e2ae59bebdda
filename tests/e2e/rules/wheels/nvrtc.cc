#include <nvrtc.h>

// NVRTC opens its builtins at the first compilation.
extern "C" int works() {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "__global__ void kernel() {}", "kernel.cu", 0, nullptr, nullptr);
  return nvrtcCompileProgram(program, 0, nullptr) == NVRTC_SUCCESS;
}
