namespace left { void launch(int* value); }
namespace right { void launch(int* value); }

// The tests run without a GPU. Starting is enough to register the linked device code.
int main(int argc, char**) {
  if (argc > 1) {
    left::launch(nullptr);
    right::launch(nullptr);
  }
}
