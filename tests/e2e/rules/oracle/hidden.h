#define IN_HIDDEN 6
