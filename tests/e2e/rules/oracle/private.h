#define PRIVATE 2
