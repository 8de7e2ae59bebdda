void fill(int* value);
