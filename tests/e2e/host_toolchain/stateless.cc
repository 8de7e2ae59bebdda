#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

// Uses what the libstdc++ of manylinux2014 lacks, but none of its global state.
void Describe(std::ostream& out, float number) {
  std::ostringstream text;
  text << number << ' ';
  std::map<int, std::string> words{{0, text.str()}, {1, "thrown"}};
  out << words[0];
  throw std::runtime_error(words[1]);
}
