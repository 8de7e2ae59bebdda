#include <dlfcn.h>

#include <filesystem>
#include <ostream>
#include <stdexcept>
#include <thread>

// Uses what an old libstdc++ or libgcc lacks, and what an old glibc keeps in libraries of their own.
void Describe(std::ostream& out, float number) {
  std::thread([&] { out << std::filesystem::path("a/b").filename() << ' '; }).join();
  volatile _Float16 half = static_cast<_Float16>(number);
  out << static_cast<float>(half) << ' ' << (dlopen("absent", RTLD_NOW) == nullptr) << ' ';
  throw std::runtime_error("thrown");
}
