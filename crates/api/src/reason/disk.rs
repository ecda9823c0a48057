//! Why a disk is or is not taken, and how one that we manage stands.

reasons! {
    DiskReason
    MATCHING = "A disk is free, or does not match" {
        Free: "It is blank and idle. Discovery says this of a disk that a set could take.",
        NotSelected: "No LocalVolume or LocalVolumeSet selects this node or disk.",
        WrongType: "Its type is not in `deviceTypes`, which defaults to `disk`.",
        TooSmall: "It is below `minSize`, which defaults to 1Gi when `deviceInclusionSpec` is present.",
        TooLarge: "It is above `maxSize`.",
        WrongMechanics: "It does not match `deviceMechanicalProperties`, where \
            case matters.",
        WrongVendor: "Its vendor contains none of `vendors`.",
        WrongModel: "Its model contains none of `models`.",
        WrongTransport: "Its transport is not in `transports`.",
        ForeignTransport: "It is a network or virtual device that another system \
            probably owns. List its transport in `transports` to take it.",
        NameExcluded: "Its kernel name matches `deviceNameFilter`, or a glob there is malformed.",
        IdExcluded: "Its serial, WWN or by-id link is in `deviceIds`.",
        Cordoned: "An admin has taken it out of service. `uncordon` puts it back.",
        MaxDeviceCount: "The node already has `maxDeviceCount` disks in this class.",
    }
    IN_USE = "A disk is someone else's" {
        HasSignature: "It holds a filesystem, a RAID or volume manager label, or a partition table. \
            If the data is not needed, erase it with `wipe`, or on the node with `wipefs -a`.",
        HasPartitions: "The kernel knows partitions of it. \
            Select those with the type `part`, or erase the table.",
        FirmwarePartition: "Its partition type or label marks it as a boot or firmware \
            partition, or as one that the operating system keeps for its next update.",
        Mounted: "It is mounted, or used as swap.",
        HasHolder: "A device mapper, RAID, cache or loop device is built on it.",
        Busy: "A program holds it exclusively, or it is mounted in another namespace.",
        ReadOnly: "The kernel marks it read-only.",
        Removable: "Sets skip removable media. A LocalVolume may name it.",
        DuplicatePath: "It is one of several paths to a disk. \
            The multipath device, or else one path, stands for all.",
        LoopOverDevice: "It is a loop device that reads a block device, which is how \
            the kubelet pins a raw volume. It is never a disk of its own.",
        PartOfVolume: "It is a partition or a holder of a disk that we already manage.",
        TakenByOther: "Another LocalVolume or LocalVolumeSet has it. \
            Paths win over filters, then the older resource.",
        LinkedElsewhere: "A link under the link root, or a PV, that we did not make leads to it. \
            Remove that to free the disk.",
        CsiVolume: "It is another driver's volume, or is made of one. Listing \
            its path in a LocalVolume does not override this.",
        SharedWithNode: "Another node reaches the same disk and has it. \
            Its Lease `disk-…` in the operator's namespace says which.",
    }
    UNDECIDED = "A disk cannot be judged, or not yet" {
        Settling: "It has just appeared. It is judged once udev has seen it and the settle time has \
            passed.",
        Probing: "Its signatures are being read.",
        Unreadable: "It could not be described or read, or it is suspended. \
            An error is never taken for blank.",
        AmbiguousIdentity: "Two devices report the same serial and no real WWN, or claim the \
            listed link. Give them distinct serials, or list another path.",
        AttachmentPending: "A CSI volume is attached to the node but matches no device, \
            so this may be it. A disk waits 60 s; a disk of that driver's cloud waits until the attachment is matched \
            or gone.",
        MayBeLostVolume: "It may be the disk of a PV that has lost its disk. \
            Delete that PV, or decide on its hold.",
        NodeTainted: "The node has a taint that no LocalVolume or LocalVolumeSet tolerates.",
        NoHostnameLabel: "PVs are tied to their node by \
            `kubernetes.io/hostname`, which the node lacks.",
        NoStorageClass: "The controller has not made the StorageClass yet, or \
            you deleted a class of your own and have not applied it again.",
        ProvisioningFailed: "A step failed and is retried. The message has the cause.",
    }
    PATHS = "A path of a LocalVolume" {
        PathMissing: "Nothing is at the path. That is normal on one node, and a warning when it is so on all.",
        NotABlockDevice: "The path leads to a file or a directory.",
        PathMoved: "The path now leads to another disk than the one it was pinned to. \
            A blank replacement is taken once the old PV is gone; list any other by its `/dev/disk/by-id` path.",
        ChangedWhileOffered: "It was blank in our hands and someone has formatted it \
            since. It is offered again once its signatures are erased.",
    }
    MANAGED = "A disk that we manage" {
        Provisioning: "Its PV is being made or replaced.",
        Provisioned: "It has a PV that no claim has taken.",
        Bound: "A claim has its PV.",
        Retained: "Its PV is released and the reclaim policy keeps the data. \
            Give it to a claim with `restore`, or delete the PV and erase the disk.",
        UndoWindow: "Its claim is deleted, and the data is kept until the undo window ends. \
            Bring the claim back with `restore`, or erase the data now with `wipe`.",
        Erasing: "It is being erased, or waits for other wipes to end.",
        StillInUse: "Its PV is released but the disk is still mounted or held. It is erased as soon as that ends.",
        ClaimStillExists: "Its PV is released but a claim still names it. \
            Delete that claim to have the disk erased, or remove the `uid` from the PV's `claimRef` to give it the \
            data.",
        WipeFailed: "Erasing failed and is retried with backoff. The message has the cause.",
        DiskFailing: "The disk says that it is failing, so it takes no new volume. Move its data and replace it, or \
            overrule this with `uncordon --ignore-health`.",
        VolumeFull: "A volume, or the filesystem of a base directory, is at least 98% full.",
        DiskMissing: "The disk is not on the node. Its link is removed until it is back.",
        DiskSwapped: "Another disk is where this one was. The link is removed so that no pod reaches the stranger.",
        LinkBroken: "The link's target no longer leads to the disk, which is present under another name. \
            Set the LocalVolumeDeviceLink's policy to `PreferredLinkTarget`.",
    }
}
