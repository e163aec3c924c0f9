# Builds a release's wheels. The objects for the boards are the same everywhere, so they are built once.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  prebuild:
    runs-on: ubuntu-latest
    # Debian has the tools for Xtensa.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: scripts/setup --xtensa
      - run: cargo run --locked -- prebuild -o rushlight-prebuilt.zip
      - uses: actions/upload-artifact@v4
        with:
          name: prebuilt
          path: rushlight-prebuilt.zip

  wheel:
    needs: prebuild
    strategy:
      fail-fast: false
      matrix:
        include:
          # The containers have an old C library, so that the wheels run on any later one.
          - { os: ubuntu-latest, container: quay.io/pypa/manylinux_2_28_x86_64 }
          - { os: ubuntu-24.04-arm, container: quay.io/pypa/manylinux_2_28_aarch64 }
          - { os: macos-latest, container: "" }
          - { os: windows-latest, container: "" }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: prebuilt
      - uses: dtolnay/rust-toolchain@1.95
      - if: matrix.container == ''
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: matrix.container != ''
        run: echo /opt/python/cp312-cp312/bin >>"$GITHUB_PATH"
      - run: pip install maturin wheel
      - run: scripts/wheel dist rushlight-prebuilt.zip
      - name: Make a library with the installed command
        run: |
          pip install dist/*.whl
          rushlight library examples/digits/digits_int8.pte --board m4 -o library
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
