#!/usr/bin/env bash
# Runs a compiler, and fails if it read a header that the rule does not declare, as Bazel does for C++.
# It uses no other program, so that a remote worker needs only the shell.
#   usage: check_headers.sh LABEL DECLARED SOURCE DEPENDENCY_FILE COMPILER ARGUMENT...
# DECLARED has one path on each line, without the name of its configuration. One that ends with a slash is a folder.
set -eu
label=$1 list=$2 source=$3 dependency_file=$4
shift 4
"$@"
working_folder=$(pwd -P)

# Removes `.`, `..` and doubled slashes from `path`.
simplify() {
  local IFS=/ name names kept=()
  read -ra names <<<"$path"
  for name in "${names[@]}"; do
    if [[ $name == .. && ${#kept[@]} -gt 0 && ${kept[-1]} != .. ]]; then
      unset 'kept[-1]'
    elif [[ -n $name && $name != . ]]; then
      kept+=("$name")
    fi
  done
  if [[ $path == /* ]]; then path=/${kept[*]}; else path=${kept[*]}; fi
}

# Sets `path` to the argument, relative to the working folder if it is inside it, and `key` to its spelling in DECLARED.
normalise() {
  path=${1#"$working_folder"/}
  path=${path#/proc/self/cwd/}
  if [[ /$path == *./* || $path == *//* ]]; then simplify; fi
  key=$path
  [[ $path != bazel-out/*/* ]] || key=bazel-out//${path#bazel-out/*/}
}

normalise "$source"
declare -A declared=(["$key"]=1)
folders=()
mapfile -t lines <"$list"
for line in "${lines[@]}"; do
  if [[ $line == */ ]]; then
    path=$line
    [[ $path == bazel-out//* ]] || normalise "$path"
    folders+=("${path%/}/")
  else
    declared[$line]=1
  fi
done

# Without -r, `read` undoes make's escapes. It reports the end of the file as a failure.
# shellcheck disable=SC2162
read -d '' -a words <"$dependency_file" || true
missing=()
for word in "${words[@]:1}"; do
  normalise "$word"
  # A #line directive can name a file that was never read. clang's main file for relocatable code is ours.
  [[ -z ${declared[$key]-} && -f $word && $path != "${dependency_file%.d}.o.cu" ]] || continue
  for folder in "${folders[@]}"; do
    [[ $key != "$folder"* ]] || continue 2
  done
  declared[$key]=1
  missing+=("$path")
done

if [[ ${#missing[@]} -gt 0 ]]; then
  echo "cudapin: error: undeclared inclusion(s) in rule '$label':"
  printf "  '%s'\n" "${missing[@]}"
  echo "hint: add each to hdrs or srcs, or the library that has it to deps"
  exit 1
fi >&2
