#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>

// Compiled for the device, but never called, since the tests run without a GPU.
void fill_on_device() { thrust::device_vector<int> values(8, 1); }

int main() {
  thrust::host_vector<int> values(4, 2);
  return thrust::reduce(values.begin(), values.end()) != 8;
}
