# shellcheck shell=bash
say 'A real cluster of two nodes is up'
show kubectl get nodes

say 'Install the operator'
show testbed load target/image.tar
show kubectl apply --server-side -k deploy
await condition=Available deployment/local-storage-operator
await condition=Established crd --all
