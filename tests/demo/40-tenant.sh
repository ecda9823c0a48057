# shellcheck shell=bash
say 'One pod writes to a volume, and another reads from it'
claim notes local-disks
run_pod writer notes 'echo hello from the first pod >/data/note'
run_pod reader notes 'cat /data/note'
volume=$(kubectl get pvc notes --output 'jsonpath={.spec.volumeName}')
show kubectl get pv "$volume"

say 'Delete the claim. The disk is wiped, and comes back as a new volume'
show kubectl delete pvc notes
# The PV is replaced meanwhile, which ends a `kubectl wait`.
is_back() { [[ $(kubectl get pv "$volume" --ignore-not-found --output 'jsonpath={.status.phase}') == Available ]]; }
until is_back; do
  ((SECONDS < 600))
  sleep 0.5
done
show kubectl get pv "$volume"
show kubectl events --for lvset/local-disks
