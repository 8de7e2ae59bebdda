#include "moved/report.h"

#if defined(LOCAL) || defined(HIDDEN) || !defined(TEXT)
#error "a dependent sees the wrong defines"
#endif

int main() { report(); }
