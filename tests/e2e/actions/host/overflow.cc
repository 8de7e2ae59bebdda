int main(int count, char**) {
  volatile char* bytes = new char[4];
  bytes[count + 3] = 1;
}
