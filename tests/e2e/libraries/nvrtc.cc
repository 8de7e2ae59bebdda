#include HEADER

// Compiling makes NVRTC load its builtins.
int main() {
  nvrtcProgram program;
  nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, nullptr, nullptr);
  return nvrtcCompileProgram(program, 0, nullptr);
}
