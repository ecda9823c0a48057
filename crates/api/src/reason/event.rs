//! What happened, for events that no condition repeats.

reasons! {
    EventReason
    EVENTS = "Events" {
        DiscoveredNewDevice: "A disk matches and has to wait.",
        FoundMatchingDisk: "A disk got a PV. The message says if it holds data.",
        SymlinkedOnDeivceName: "A disk has no stable name, so its link leads to a kernel name. \
            The spelling is upstream's.",
        VolumeWithdrawn: "A PV that no claim had taken was deleted, and its disk left untouched.",
        VolumeDelete: "A released PV's disk is about to be erased.",
        DiskErased: "A disk was erased. The message says which, how and why.",
        VolumeFailedDelete: "A released PV could not be cleaned.",
        VolumeUnsupportedReclaimPolicy: "The reclaim policy `Recycle` is not supported, and is treated as `Retain`.",
        SymlinkRecreated: "A lost link was restored.",
        PreferredSymlinkChanged: "A link was led to another name of the same disk.",
        ErrorFindingMatchingDisk: "A path cannot be used, or exists on no node.",
        DeviceSymlinkExists: "A path leads to a disk that something else has.",
        ErrorProvisioningVolume: "A step failed for a disk of a LocalVolume.",
        ErrorProvisioningDisk: "A step failed for a disk of a LocalVolumeSet.",
        LocalVolumeUpdateFailed: "The controller cannot act on the resource.",
        CreatedDiscoveryResultObject: "A node made its LocalVolumeDiscoveryResult.",
        UpdatedDiscoveredDeviceList: "A node's list of devices changed.",
        ErrorUpdatingDiscoveryResultObject: "A node could not write its LocalVolumeDiscoveryResult.",
    }
}
