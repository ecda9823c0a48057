#!/usr/bin/env bash
# Cargo's runner for the scenarios: gives half of them to each of two new test beds, which run at the same time.
# Many scenarios need a cluster to themselves and mostly wait, so one test bed would leave half of two cores idle.
set -euo pipefail

: "${1:?usage: on-two-beds.sh TEST-BINARY [ARGUMENT...]}"
here=$(dirname "$(realpath "$0")")
testbed=$here/../target/debug/testbed

names=$("$@" --list | sed -n 's/: test$//p')
[[ -n $names ]] || { echo 'on-two-beds.sh: no scenario has such a name; check TEST' >&2; exit 1; }

# Otherwise both would install them at once.
"$testbed" tools
for first in 1 2; do sed -n "$first~2p" <<<"$names" | paste --serial; done |
  xargs --max-lines=1 --max-procs=2 "$testbed" run -- "$here/with-operator.sh" "$@" --exact
