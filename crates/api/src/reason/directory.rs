//! How a directory volume, its claim or its base stands.

reasons! {
    DirectoryReason
    DIRECTORIES = "Directories" {
        ConfigApplied: "The ConfigMap of local-path-provisioner is in force.",
        InvalidConfig: "The ConfigMap cannot be used, and the last good one stays in force. \
            The message names the fault.",
        OriginalProvisionerRunning: "A pod of Rancher's provisioner serves the same classes. \
            We do nothing until it is gone.",
        ProvisioningSucceeded: "A claim got its directory and PV.",
        NoRoom: "The claim does not fit, and its class refuses to overcommit.",
        NotShared: "The nodes do not all have the same filesystem at `sharedFileSystemPath`. Mount it on each of them.",
        ClassNotServed: "A StorageClass looks like local-path-provisioner's, but its provisioner is not in \
            `PROVISIONER_NAME`. Add it there.",
        VolumeResizeSuccessful: "A claim got the larger size that it asked for.",
        VolumeResizeFailed: "The larger size does not fit, and the claim's class refuses to overcommit.",
        BaseUnusable: "A base path cannot be read or written, or does not answer.",
        FilesystemChanged: "Another filesystem is at a base path than before. \
            Mount the right one, or say that it was replaced.",
        OutsideBases: "The PV's directory is beneath no base path of its node. \
            Add the base to the config, or delete the PV and its directory by hand.",
        DirectoryMissing: "The directory of a PV that we are to adopt is not there, or is reached through a link or a \
            mount.",
        ForeignDirectory: "The directory is not named after its PV or claim, and the class has no `pathPattern`.",
        DirectoryOverlap: "The directory is, contains or lies inside another volume's, or contains a base.",
    }
}
