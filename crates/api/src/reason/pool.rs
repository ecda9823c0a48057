//! How a pool, one of its paths, or a volume or claim of it stands.

reasons! {
    PoolReason
    POOLS = "Pools" {
        PathNotMounted: "The disk of a pool's path is not mounted, so the path takes no volume. Its volumes work again \
            once you mount it.",
        PathUnusable: "A pool's path or volume group cannot be read or written, does not answer, or is on a filesystem that cannot \
            reserve space. The message has the cause.",
        DriverNotRegistered: "The node's kubelet has not found the pools' CSI driver, so no pod there can use a volume. \
            Set `KUBELET_DIR` to the kubelet's root directory.",
        KernelModuleMissing: "The node's kernel lacks a module that the pool needs. The message names it.",
        PassphraseMissing: "An encrypted pool's Secret, or its key `passphrase`, is absent or empty. No volume is made or \
            opened until you create it. Pods that are running go on.",
        WrongPassphrase: "Nothing in an encrypted pool's Secret opens the pool on this node. No volume is made or opened \
            until you put the old passphrase back, as `passphrase` or `previousPassphrase`.",
        NearlyFull: "An overcommitted pool's filesystem or disk is running out of space, and takes no new volume. Delete \
            data or add space before writes begin to fail.",
        NoRoom: "The volume, its larger size or its snapshot does not fit on the node. Ask for less, delete other \
            volumes, or add a path or a disk to the pool.",
        NotReserved: "Part of a volume's reserved space was given back, and the filesystem is too full to take it again. \
            Free space on that filesystem.",
        VolumeMissing: "The PV's volume is in none of the node's paths. Mount or plug in its disk or, if that is gone for good, \
            delete the PV.",
        NoObject: "A volume has no PV, or a snapshot no VolumeSnapshotContent. It is kept until you `wipe` or `keep` it.",
        ClaimUnsupported: "The claim asks for what a pool cannot give. The message says what.",
        SourceUnusable: "The source of a clone, a restore or a snapshot is missing, not ready, or being written to as a \
            raw volume. It is tried again.",
        ClassConflict: "The pool's StorageClass exists, and is for another provisioner or pool. Delete that class, or \
            make the pool again with another `storageClassName`.",
        NoSuchPool: "A StorageClass has the provisioner of pools, and its parameter `pool` names none that exists.",
        DriverInUse: "An operator in another namespace serves pools in this cluster, and only one can. Put the pool there.",
        PoolNeedsAttention: "Some paths, volumes or claims of the pool have a problem. The message names them.",
    }
}
