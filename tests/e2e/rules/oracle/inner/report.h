#pragma once

#include "oracle/private.h"

void report();
