#!/usr/bin/env bash
# Puts target/image.tar and deploy/ on the test bed, then runs the command given, if any.
set -euo pipefail

top=$(dirname "$0")/..
operator=(kubectl --namespace openshift-local-storage)

testbed load "$top/target/image.tar"
# Pods from an earlier image of the same tag would go on running it.
stale=$("${operator[@]}" get pods --output name)
kubectl apply --server-side --force-conflicts --kustomize "$top/tests/install" >/dev/null
xargs --no-run-if-empty "${operator[@]}" delete --ignore-not-found <<<"$stale"
"${operator[@]}" rollout status deployment/local-storage-operator --timeout 5m ||
  { "${operator[@]}" describe pods; "${operator[@]}" logs deployment/local-storage-operator; exit 1; }
exec "$@"
