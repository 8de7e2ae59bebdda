int clamp(int value, int* on_device);
