#include <factor.h>

#include <cstring>

#ifdef ONLY_HERE
#error "a local define has reached a dependent"
#endif

// nvcc and the C++ compiler must have seen the same text.
int main() { return kFactor != 3 || std::strcmp(text(), TEXT) || std::strcmp(TEXT, "it has, $HOME `and` \\ a space"); }
