# shellcheck shell=bash
sample=deploy/samples/localvolumeset.yaml

say "Apply the sample set. The test bed's disks are loop devices, so it gets that type"
sed 's/\bdisk\]/loop]/' "$sample" | grep -v '^ *#' | tee /dev/stderr | kubectl apply --filename -
await 'jsonpath={.status.totalProvisionedDeviceCount}=3' --filename "$sample"
await condition=Available --filename "$sample"
show kubectl get lvset
show kubectl get pv

say 'Each node reports every disk. The one with data was skipped'
show kubectl get lvnode
kubectl get lvnode node2 \
  --output 'jsonpath={range .status.disks[*]}{.paths[0]}{"\t"}{.state}{"\t"}{.reason}{"\t"}{.message}{"\n"}{end}'
