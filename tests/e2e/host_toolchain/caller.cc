#include <iostream>
#include <stdexcept>

void Describe(std::ostream& out, float number);

int main() {
  try {
    Describe(std::cout, 1.5);
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << '\n';
  }
}
