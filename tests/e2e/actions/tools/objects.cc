__host__ __device__ int from_objects(int value) { return value + 1; }
