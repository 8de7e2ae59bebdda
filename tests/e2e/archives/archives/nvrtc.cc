// In CUDA 13, the static NVRTC also needs the PTX compiler and nvFatbin.
extern "C" int rtc(), builtins(), ptx(), fatbin();

int main() { return rtc() + builtins() + ptx() + fatbin() != 28; }
