matrix:
  platform: [debian11, ubuntu2204, macos_arm64]
  bazel: [7.x, 9.x]
tasks:
  # With no CUDA version, this needs neither the binary nor a download.
  verify_targets:
    name: Load the module
    platform: ${{ platform }}
    bazel: ${{ bazel }}
    build_targets:
      - "@cudapin//bazel:all"
