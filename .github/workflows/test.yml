# The linters and the quick tests. The real tests need 17 GB of downloads; .ci/run runs those too.
name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  rust:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: rustup update stable
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets --test real -- -D warnings
      - run: cargo test --locked

  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: lint
          create-args: --channel conda-forge actionlint buildifier mypy pyyaml ruff shellcheck
      - run: micromamba run --name lint tools/lint
