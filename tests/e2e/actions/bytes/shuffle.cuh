static __device__ int shuffle(int value) { return __shfl_sync(1, value, 0); }
