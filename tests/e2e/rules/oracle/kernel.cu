__global__ void Fill(int* value) { *value = 1; }

void fill(int* value) { Fill<<<1, 1>>>(value); }
