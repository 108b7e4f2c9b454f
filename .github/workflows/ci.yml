name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: Kubernetes (${{ matrix.kubernetes }})
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [newest, oldest]
    env:
      SAFEOPS_LAB_VERSION: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
        with:
          cache-directories: ~/.cache/safeops-lab
          key: ${{ matrix.kubernetes }}
      # .ci/run fetches actionlint, ruff and Helm with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
