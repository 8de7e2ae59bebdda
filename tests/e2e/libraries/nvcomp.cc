#include HEADER

int main() {
  nvcompProperties_t properties;
  return nvcompGetProperties(&properties) || properties.version != 6000;
}
