#!/usr/bin/env bash
# Writes compile_commands.json into the workspace, from entries that compile_commands.bzl has prepared, one on each line.
set -eu
: "${BUILD_WORKSPACE_DIRECTORY:?start this with bazel run}"
mapfile -t entries <%entries%

# Puts a folder, as the inside of a JSON string, in the place of a word.
fill_in() {
  local folder=${2//\\/\\\\}
  folder=${folder//\"/\\\"}
  entries=("${entries[@]//"$1"/"$folder"}")
}

execroot=${0%/bazel-out/*}
fill_in %cudapin_execroot% "$execroot"
fill_in %cudapin_output_base% "${execroot%/execroot/*}"
fill_in %cudapin_workspace% "$BUILD_WORKSPACE_DIRECTORY"

file=$BUILD_WORKSPACE_DIRECTORY/compile_commands.json
separator=
{
  echo '['
  for entry in "${entries[@]}"; do
    printf '%s%s' "$separator" "$entry"
    separator=$',\n'
  done
  printf '\n]\n'
} >"$file"
echo "Wrote ${#entries[@]} entries to $file"
