// Before CUDA 12.9, nvcc derives the names that it makes up from a source's first external definition, and from a random
// number if there is none. This gives every source one.
extern "C" {
extern __attribute__((visibility("hidden"))) char CUDAPIN_OBJECT_SYMBOL;
char CUDAPIN_OBJECT_SYMBOL = 0;
}
