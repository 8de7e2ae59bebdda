// With no CUDA version, its dependencies are empty.
int main() {}
