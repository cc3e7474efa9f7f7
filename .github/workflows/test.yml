name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.check }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        check: [lint, tests, longer, sanitizers, threads]
    steps:
      - uses: actions/checkout@v4
      - name: Keep the test models
        if: matrix.check == 'tests' || matrix.check == 'sanitizers'
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('models/known.inc') }}
      - run: .ci/run ${{ matrix.check }}
