# shellcheck shell=bash
say 'Have the nodes list their disks, and see what the sample set would take. Nothing is written to any disk'
show kubectl apply --filename deploy/samples/localvolumediscovery.yaml
has_listed() { [[ $(kubectl local-storage disks 2>/dev/null | grep -cE ' (Free|InUse) ') == 4 ]]; }
until has_listed; do
  ((SECONDS < 600))
  sleep 0.5
done
# The disks of the test bed are loop devices.
sample_set=$TESTBED/localvolumeset.yaml
sed 's/deviceTypes: \[disk\]/deviceTypes: [loop]/' deploy/samples/localvolumeset.yaml >"$sample_set"
show kubectl local-storage preview -f "$sample_set"
