# Every node lists its disks in a LocalVolumeDiscoveryResult. Nothing is written to any disk.
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeDiscovery
metadata:
  name: auto-discover-devices
spec: {}
