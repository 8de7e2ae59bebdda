#include <string>

int from_host(int value) { return static_cast<int>(std::to_string(value).size()); }
