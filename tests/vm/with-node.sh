#!/usr/bin/env bash
# Adds the virtual node to the test bed, with target/image.tar on it, then runs the command given, if any.
set -euo pipefail

top=$(realpath "$(dirname "$0")/../..")
testbed add-vm "$top/target/node-vm" "$top/target/image.tar"
exec "$@"
