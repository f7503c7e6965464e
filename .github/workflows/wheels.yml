# pyproject.toml says which wheels are built, and how each is tested.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: ${{ matrix.wheels }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { wheels: manylinux_x86_64, runner: ubuntu-24.04 }
          - { wheels: musllinux_x86_64, runner: ubuntu-24.04 }
          - { wheels: manylinux_aarch64, runner: ubuntu-24.04-arm }
          - { wheels: musllinux_aarch64, runner: ubuntu-24.04-arm }
          - { wheels: win_amd64, runner: windows-2025 }
          - { wheels: macosx_x86_64, runner: macos-15-intel }
          - { wheels: macosx_arm64, runner: macos-15 }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel==4.4.*"
      - run: python -m cibuildwheel --output-dir dist
        env:
          CIBW_BUILD: cp31[0-4]-${{ matrix.wheels }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.wheels }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install build && python -m build --sdist
      - name: The tag must name this version
        if: github.ref_type == 'tag'
        run: test -f "dist/caffelite-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [wheels, sdist]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # PyPI's trusted publishing, which needs no stored token.
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
