extern "C" int blas(), light(), runtime(), os();

int main() { return blas() + light() + runtime() + os() != 28; }
