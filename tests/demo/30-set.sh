# shellcheck shell=bash
say 'Apply the sample set'
show cat "$TESTBED/localvolumeset.yaml"
show kubectl apply -f "$TESTBED/localvolumeset.yaml"
await 'jsonpath={.status.totalProvisionedDeviceCount}=3' lvset/local-disks
await condition=Available lvset/local-disks
show kubectl get lvset
show kubectl get pv

say 'Each node reports every disk. The one with data was skipped'
show kubectl local-storage disks
show kubectl local-storage status
