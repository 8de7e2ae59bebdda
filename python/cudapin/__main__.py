"""`python -m cudapin` runs the command, also where the environment's `bin` folder is not on PATH."""

import os
import sys

from ._command import find_executable

os.execv(find_executable(), ["cudapin", *sys.argv[1:]])
