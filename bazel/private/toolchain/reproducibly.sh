#!/bin/sh
# Runs the program of this name in ../libexec, so that the same input gives the same bytes.
# ptxas, and nvlink when it optimises, put the modification time of each source and header into line tables. Those are named
# below /proc/self/cwd, so from another working folder none is found, and the time is 0. Descriptor 9 leads back.
set -euf
back=/proc/self/fd/9/

# Sets `path` to the argument, as it is reached from elsewhere if it is a relative path.
relocate() {
  path=$1
  case $1 in
    /*) ;;
    */*) [ ! -d "${1%/*}" ] || path=$back$1 ;;
    *) [ ! -f "$1" ] || path=$back$1 ;;
  esac
}

before=
for word; do
  # With -g, ptxas records the names of its input and output, which clang chooses at random.
  case $before:$word in
    --output-file:/*) exec 8>"$word" && word=/proc/self/fd/8 ;;
    *:/*.s) exec 7<"$word" && word=/proc/self/fd/7 ;;
  esac
  before=$word
  case $word in
    -L?*) option=-L ;;
    -*=*) option=${word%%=*}= ;;
    *) option= ;;
  esac
  relocate "${word#"$option"}"
  shift
  set -- "$@" "$option$path"
done

IFS=:
libraries=
for folder in ${LD_LIBRARY_PATH-}; do
  relocate "$folder"
  libraries=${libraries:+$libraries:}$path
done

relocate "${0%/*}/../libexec/${0##*/}"
exec 9<.
cd /
LD_LIBRARY_PATH=$libraries exec "$path" "$@"
