#!/usr/bin/env bash
# Prepare an offline configuration for a real Bazel (7.x or 9.x).
#   usage: prepare.sh BAZEL OUT_DIR
#   then:  OUT_DIR/bazel test //... ; OUT_DIR/bazel shutdown
# Prints OUT_DIR/bazelrc. OUT_DIR must be outside the workspace and free of spaces.
# Bazel 7 also gets --config=workspace (WORKSPACE instead of Bzlmod).
set -euo pipefail
bazel=$(readlink -f "$(command -v "$1")")
# conda-forge: skip the wrapper (it splits arguments on spaces, and forces --batch
# on 9), and use the JDK installed beside it (Bazel needs Java 21 or newer).
[ -x "$bazel-real" ] && bazel=$bazel-real
prefix=${bazel%/bin/*}
jdk=$prefix/lib/jvm
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2"
out=$(cd "$2" && pwd)
mods=$out/modules
rm -rf "$mods" "$out/bazel"
mkdir -p "$mods" "$out/registry/modules" "$out/probe"

startup=("--output_user_root=$out/root" --max_idle_secs=300)
[ -x "$jdk/bin/java" ] && startup+=("--server_javabase=$jdk")
# conda-forge: only the install base it ships has helpers that find their libraries.
for dir in "$prefix"/share/bazel/install/*/; do
  [ -x "$dir/process-wrapper" ] && startup+=("--install_base=${dir%/}")
done

# An empty local registry, and a downloader that reaches loopback only.
echo '{}' >"$out/registry/bazel_registry.json"
printf 'allow localhost\nallow 127.0.0.1\nblock *\n' >"$out/downloader.cfg"
offline=("--registry=file://$out/registry"
  "--experimental_downloader_config=$out/downloader.cfg" --lockfile_mode=off)

# Bazel unpacks its own copy of @platforms and the list of modules it wants.
: >"$out/probe/MODULE.bazel"
info=$(cd "$out/probe" && "$bazel" --batch --ignore_all_rc_files \
  "${startup[@]}" info "${offline[@]}" install_base release)
base=$(sed -n 's/^install_base: //p' <<<"$info")
major=$(sed -n 's/^release: release \([0-9]*\).*/\1/p' <<<"$info")
[ "$major" -le 7 ] || offline=("${offline[@]/--experimental_downloader/--downloader}")

# Every module that @bazel_tools asks for starts as an empty placeholder.
sed -n '/repo_name = None/d; s/^bazel_dep(name = "\([^"]*\)".*/\1/p' "$base/embedded_tools/MODULE.bazel" | while read -r name; do
  mkdir "$mods/$name"
  echo "module(name = \"$name\")" >"$mods/$name/MODULE.bazel"
  touch "$mods/$name/BUILD" "$mods/$name/WORKSPACE"
done
cp -R "$base/platforms/." "$mods/platforms"
cat >>"$mods/platforms/MODULE.bazel" <<'END'
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
END
cp -R "$here/placeholders/rules_license/." "$mods/rules_license"
echo 'bazel_dep(name = "rules_license", version = "0")' >>"$mods/platforms/MODULE.bazel"
if [ "$major" -le 7 ]; then
  cp -R "$here/placeholders/rules_cc_native/." "$mods/rules_cc"
  cp -R "$here/placeholders/rules_java_builtin" "$out/"
else
  cp -R "$here/placeholders/rules_cc_mini/." "$mods/rules_cc"
  cp -R "$here/placeholders/rules_shell/." "$mods/rules_shell"
fi

{
  printf 'startup %s\n' "${startup[@]}"
  printf 'common %s\n' "${offline[@]}"
  # The sandbox gets a fresh /tmp, which would hide an install base kept there.
  echo "build --sandbox_add_mount_pair=$base"
  for dir in "$mods"/*; do
    echo "common --override_module=${dir##*/}=$dir"
  done
  if [ "$major" -le 7 ]; then
    echo "common:workspace --noenable_bzlmod"
    echo "common:workspace --override_repository=rules_cc=$mods/rules_cc"
    echo "common:workspace --override_repository=rules_license=$mods/rules_license"
    echo "common:workspace --override_repository=rules_java_builtin=$out/rules_java_builtin"
  fi
} >"$out/bazelrc"

# Written last, so that it never exists without the offline flags.
printf '#!/usr/bin/env bash\nexec %q --nosystem_rc --nohome_rc --bazelrc=%q "$@"\n' \
  "$bazel" "$out/bazelrc" >"$out/bazel"
chmod +x "$out/bazel"
cat "$out/bazelrc"
