int nccl_version(int* on_device);

// The tests run without a GPU. Starting is enough to register the device code.
int main() { return nccl_version(nullptr) != 22809; }
