#include <climits>

// Overflows both a buffer and an integer.
int main(int count, char**) {
  volatile char* bytes = new char[1];
  bytes[count] = 0;
  volatile int sum = INT_MAX;
  sum = sum + count;
}
