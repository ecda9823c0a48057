//! The conditions of the custom resources.

reasons! {
    ResourceReason
    RESOURCES = "A LocalVolume, LocalVolumeSet or LocalVolumeDiscovery" {
        Reconciled: "Every selected node that is up has acted on this generation.",
        NoMatchingDisks: "The nodes have acted and no disk was taken. The message says why.",
        NoMatchingNodes: "No node matches the selector and tolerations.",
        WaitingForNodes: "Some selected nodes have not acted on this generation yet.",
        NodesDown: "Some selected nodes are not Ready.",
        DisksNeedAttention: "Some paths or volumes cannot be used. The message names them.",
        AgentsAvailable: "The agents' pods are running.",
        AgentsUnavailable: "The agents' DaemonSet is missing, rolling out, or has pods that are not ready.",
        ClaimsWaiting: "Pods cannot be scheduled, as no node that suits them has a free volume or room for their claims.",
        NoController: "No pod of the controller is ready. Only `kubectl local-storage status` can say this.",
        NotWatched: "The resource is in a namespace that no operator watches. Only `kubectl local-storage status` can \
            say this.",
        InvalidSpec: "The stored spec cannot be acted on. Its volumes are left as they are until it is fixed.",
        UnknownFsType: "`fsType` is not a filesystem that the kubelet is known to make, so pods will probably fail to \
            mount the volumes. Correct the spelling, or ignore this if your nodes have that `mkfs`.",
        ReclaimPolicyApplied: "Every PV has the reclaim policy that is asked for.",
        ReclaimPolicyConflict: "`reclaimPolicy` and the StorageClass disagree, so new PVs get `Retain`. Change one of \
            them.",
        BoundVolumesDiffer: "PVs that a claim has, or has had, keep the reclaim policy that they were bound with. \
            Patch a PV to change its policy.",
        ApplyFailed: "The controller could not write an object that this resource needs.",
        Unmanaged: "`managementState` is `Unmanaged` or `Removed`, so nothing is provisioned or erased.",
        WaitingForVolumes: "The resource is being deleted and waits for its bound or retained PVs.",
    }
    DEVICE_LINKS = "A LocalVolumeDeviceLink" {
        PreferredTargetNotFound: "The policy asks for a `/dev/disk/by-id` target and the disk has none.",
        TargetAlreadyClaimed: "Every `/dev/disk/by-id` name of the disk is also claimed by another disk.",
        RenameSymlinkFailed: "The link could not be replaced.",
    }
}
