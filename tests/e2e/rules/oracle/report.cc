#include "moved/report.h"

#include <cstdio>
#include <fstream>

#include "oracle/hidden.h"

#define QUOTE(word) #word
#define VALUE(name) QUOTE(name)

void report() {
  int table =
#include "oracle/table.inc"
      ;
  std::printf("%d %d %d %d %d %d %s\n", FORCED, PRIVATE, table, LOCAL, HIDDEN, IN_HIDDEN, TEXT);
  std::printf("mode %s, data %d\n", VALUE(MODE), std::ifstream(VALUE(DATA)).good());
  std::printf("by label %s, by path %s, excluded %s\n", VALUE(BY_LABEL), VALUE(BY_PATH), VALUE(EXCLUDED));
}
