__device__ int Twice(int value);

__global__ void Calls(int* value) { *value = Twice(*value); }

int main(int count, char**) {
  if (count > 1) Calls<<<1, 1>>>(nullptr);
}
