name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
        runner: [ubuntu-24.04]
        include:
          - major: 18
            runner: ubuntu-24.04-arm
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/prepare
        with:
          major: ${{ matrix.major }}
      - run: .ci/run
      - run: scripts/check-install git

  cuda:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/prepare
        with:
          major: 17
      - run: make test-cuda
