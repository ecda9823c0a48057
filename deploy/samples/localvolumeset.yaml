# Every blank, idle disk of 1Gi or more, on every node, becomes a PersistentVolume of the class local-disks.
apiVersion: local.storage.openshift.io/v1alpha1
kind: LocalVolumeSet
metadata:
  name: local-disks
  namespace: openshift-local-storage
spec:
  storageClassName: local-disks
  volumeMode: Filesystem
  fsType: ext4
  deviceInclusionSpec:
    # The disks of the test bed are loop devices. A real cluster needs only `disk`.
    deviceTypes: [disk, loop]
    minSize: 1Gi
