#include HEADER

int main() {
  int major = -1;
  return GET_PROPERTY(MAJOR_VERSION, &major) || major < 10;
}
