#include <cupti.h>

int main() {
  uint32_t version;
  return cuptiGetVersion(&version);
}
