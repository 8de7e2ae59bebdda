// Both the library and its caller compile these functions, and each side then tries the other's.
#include <cstdio>
#include <exception>
#include <filesystem>
#include <future>
#include <iostream>
#include <locale>
#include <sstream>
#include <string>
#include <system_error>
#include <thread>

struct Side {
  void (*throw_error)(int kind);
  void (*print_exception_state)();
  std::error_code (*error_code)();
  std::future<std::string> (*future)(bool keeps_promise);
  std::string (*append)(std::string text, const char* suffix);
  void (*print_grouped)(std::ostream& out, int number);
  void (*set_global_locale)();
  void (*print_to_cout)();
  std::terminate_handler (*terminate_handler)();
  void (*exercise)(const Side& other);
};

extern "C" __attribute__((visibility("default"))) const Side* LibrarySide();

namespace {

struct Grouping : std::numpunct<char> {
  char do_thousands_sep() const override { return '_'; }
  std::string do_grouping() const override { return "\3"; }
};

void ThrowError(int kind) {
  if (kind == 0) throw std::system_error(ENOENT, std::generic_category(), "by hand");
  if (kind == 1) std::thread().join();
  (void)std::filesystem::file_size("absent/file");
}

void PrintExceptionState() { std::printf("state %d %d\n", std::uncaught_exceptions(), !!std::current_exception()); }

std::error_code ErrorCode() { return {EACCES, std::system_category()}; }

std::future<std::string> Future(bool keeps_promise) {
  if (keeps_promise) return std::async(std::launch::async, [] { return std::string("kept"); });
  return std::promise<std::string>().get_future();
}

// With the old string ABI, an empty string is a global object, which a second runtime would try to free.
std::string Append(std::string text, const char* suffix) { return text += suffix; }

void PrintGrouped(std::ostream& out, int number) {
  out.imbue(std::locale(out.getloc(), new Grouping));
  out << number;
}

void SetGlobalLocale() { std::locale::global(std::locale(std::locale::classic(), new Grouping)); }

void PrintToCout() { std::cout << 255; }

void PassExceptions(const Side& other) {
  struct Unwinding {
    const Side& other;
    ~Unwinding() { other.print_exception_state(); }
  };
  for (int kind : {0, 1, 2}) {
    try {
      Unwinding unwinding{other};
      other.throw_error(kind);
    } catch (const std::system_error& error) {
      std::printf("caught %d %d %d\n", error.code() == std::errc::no_such_file_or_directory,
                  error.code() == std::errc::invalid_argument,
                  dynamic_cast<const std::filesystem::filesystem_error*>(&error) != nullptr);
      PrintExceptionState();
      other.print_exception_state();
    }
  }
  std::printf("code %d %d\n", other.error_code() == ErrorCode(), other.error_code() == std::errc::permission_denied);

  std::printf("future %s\n", other.future(true).get().c_str());
  try {
    other.future(false).get();
  } catch (const std::future_error& error) {
    std::printf("broken promise %d\n", error.code() == std::future_errc::broken_promise);
  }

  const auto before = std::set_terminate([] { std::abort(); });
  std::printf("terminate handler %d\n", other.terminate_handler() == std::set_terminate(before));
}

void PassText(const Side& other) {
  std::printf("strings [%s] [%s]\n", other.append("", "").c_str(), other.append("", "longer than a short string").c_str());

  std::ostringstream own;
  other.print_grouped(own, 1234567);
  std::printf("stream %s %c\n", own.str().c_str(), std::use_facet<std::numpunct<char>>(own.getloc()).thousands_sep());

  other.set_global_locale();
  std::ostringstream with_global;
  with_global << 7654321;
  std::locale::global(std::locale::classic());
  std::printf("global locale %s\n", with_global.str().c_str());

  std::ostringstream captured;
  std::streambuf* const standard = std::cout.rdbuf(captured.rdbuf());
  std::cout << std::hex;
  other.print_to_cout();
  std::cout.rdbuf(standard);
  std::cout << std::dec << "cout " << captured.str() << std::endl;
}

void Exercise(const Side& other) {
  PassExceptions(other);
  PassText(other);
}

const Side kThisSide = {ThrowError,   PrintExceptionState, ErrorCode,   Future,             Append,
                        PrintGrouped, SetGlobalLocale,     PrintToCout, std::get_terminate, Exercise};

}  // namespace
