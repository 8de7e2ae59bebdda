#include HEADER

int main() {
  uint32_t version;
  return cuptiGetVersion(&version) || version != CUPTI_API_VERSION;
}
