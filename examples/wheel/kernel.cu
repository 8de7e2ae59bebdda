__global__ void Scale(float* values, int count, float factor) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= factor;
}

// Scales `count` floats in device memory. Returns a cudaError_t.
extern "C" int scale(float* values, int count, float factor) {
  Scale<<<(count + 255) / 256, 256>>>(values, count, factor);
  return cudaDeviceSynchronize();
}
