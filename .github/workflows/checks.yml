name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    # The checks install Debian's packages, as root.
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - run: bash .ci/run
