__global__ void scale(float* values, float factor) { values[blockIdx.x] *= factor; }

void launch_scale(float* values, unsigned count, float factor, cudaStream_t stream) {
  scale<<<count, 1, 0, stream>>>(values, factor);
}
