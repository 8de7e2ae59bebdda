#!/bin/sh
set -eu
find "$COVERAGE_DIR" \( -name '*.gcov' -o -name '*.gcov.json.gz' -o -name '_cc_coverage.dat' \) -exec zcat -f {} + >"$COVERAGE_OUTPUT_FILE"
