# Turns directories on. Apply it after deploy/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openshift-local-storage
resources:
  - class.yaml
  - config.yaml
