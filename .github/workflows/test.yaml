name: test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # The hardware tests boot Debian's kernel.
      image: rust:1.95-bookworm
      # The test bed makes namespaces, cgroups and loop devices, and its nodes' files cannot live on an overlay.
      options: --privileged --cgroupns host
      volumes: [/dev:/dev, /var/tmp]
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: make test

  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
