#include "tools/kernel.h"

int from_host(int value);

int main() { return clamp(from_host(7), nullptr) != 2; }
