#include "library.h"

const Side* LibrarySide() { return &kThisSide; }
