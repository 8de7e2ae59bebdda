#!/bin/sh
# Runs the program of this name in ../libexec, so that the line tables that it writes hold no file's modification time.
# ptxas, and nvlink when it optimises, look up each source and header for that. Those are named below /proc/self/cwd, so
# from another working folder none is found, and the time is 0. Descriptor 9 leads back for the files that are needed.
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

for word; do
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
