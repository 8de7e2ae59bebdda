// This program links CUDA only through a shared library.
void PrintVersions(bool has_gpu);

int main(int count, char**) { PrintVersions(count > 1); }
