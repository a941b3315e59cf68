name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      MAJOR: ${{ matrix.major }}
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/prepare
        with:
          major: ${{ matrix.major }}
      - run: scripts/setup lintian
      - run: make package deb
      - run: lintian --fail-on error,warning target/package/*.deb
      - name: Build the image, and score a text in it
        run: |
          docker build --build-arg "BASE=postgres:$MAJOR" --build-context package=target/package -t pg_enn .
          docker run --detach --name server --env POSTGRES_HOST_AUTH_METHOD=trust pg_enn
          until docker exec server pg_isready -h 127.0.0.1; do sleep 1; done
          docker exec server psql -U postgres -v ON_ERROR_STOP=1 \
            -c 'CREATE EXTENSION pg_enn' -c "SELECT enn_opinion('Lovely soup.')"
      - uses: actions/upload-artifact@v4
        with:
          name: pg${{ matrix.major }}-${{ runner.arch }}
          path: |
            target/package/*.deb
            target/package/*.tar.gz
