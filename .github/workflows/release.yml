name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}

jobs:
  binary:
    strategy:
      matrix:
        include:
          - {cpu: x86_64, runner: ubuntu-24.04}
          - {cpu: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      CPU: ${{ matrix.cpu }}
    steps:
      - uses: actions/checkout@v7
      - name: Install the toolchain
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          rustup update stable
          rustup target add "$CPU-unknown-linux-musl"
      - name: Build
        run: |
          tools/release-binary "$DOWNLOADS"
          test -x "dist/cudapin-${GITHUB_REF_NAME#v}-$CPU-linux"  # The tag and Cargo.toml agree.
      - name: Build the Python package
        run: |
          pipx install maturin
          tools/release-wheel
      - name: Lock a small set
        run: |
          "dist/cudapin-${GITHUB_REF_NAME#v}-$CPU-linux" lock --cuda 13.0.2 --component cudart --no-part-pins
      - name: Find the wheel
        id: wheel
        run: echo "path=$(realpath dist/*.whl)" >>"$GITHUB_OUTPUT"
      - name: Try the wheel and the action
        uses: ./
        with:
          package: ${{ steps.wheel.outputs.path }}
          arguments: --parts headers
      - name: Check that the action set the environment
        run: echo '#include <cuda_runtime.h>' | gcc -x c -fsyntax-only -
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.cpu }}
          path: dist

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          { echo '```starlark'; tools/release-module "$DOWNLOADS"; echo '```'; } >notes.md
          gh release create "$GITHUB_REF_NAME" --notes-file notes.md dist/cudapin-*
