#!/usr/bin/env bash
# `make demo`: runs the numbered steps beside this file, in order, on the test bed. To add a step, add a file.
# Steps run at the top of the checkout, in the operator's namespace, and may use the functions below.
set -euo pipefail
cd "$(dirname "$0")/../.."

say() { printf '\n== %s\n' "$*"; }

# Prints a command, then runs it.
show() {
  printf '$ %s\n' "$*"
  "$@"
}

# await CONDITION OBJECT...
await() { kubectl wait --timeout=5m --for="$1" "${@:2}" >/dev/null; }

# start_pod NAME CLAIM SCRIPT: starts a script with the claim's volume at /data.
start_pod() {
  kubectl create --filename - >/dev/null <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  restartPolicy: Never
  volumes: [{name: data, persistentVolumeClaim: {claimName: $2}}]
  containers:
  - name: main
    image: localhost/busybox:testbed
    command: [sh, -ec, "$3"]
    volumeMounts: [{name: data, mountPath: /data}]
YAML
}

# The same, but waits for the script's end and prints its output.
run_pod() {
  echo "pod $1\$ $3"
  start_pod "$@"
  await 'jsonpath={.status.phase}=Succeeded' "pod/$1"
  kubectl logs "$1"
  kubectl delete pod "$1" >/dev/null
}

# claim NAME CLASS
claim() {
  kubectl create --filename - <<YAML
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: $1}
spec: {storageClassName: $2, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
YAML
}

export -f say show await start_pod run_pod claim

# Where kubectl finds the plugin.
PATH=$PWD/target/debug:$PATH

# A copy, as the cluster's own components read the original.
cp "$KUBECONFIG" "$TESTBED/demo-kubeconfig"
export KUBECONFIG=$TESTBED/demo-kubeconfig
kubectl config set-context --current --namespace openshift-local-storage >/dev/null

for step in tests/demo/[0-9]*.sh; do
  bash -euo pipefail "$step" || {
    say "$step failed"
    kubectl events
    kubectl logs --selector '!none' --all-containers --prefix --tail 50
    exit 1
  }
done
say 'Done. The cluster and its disks are now removed; "make up" gives you one to keep.'
