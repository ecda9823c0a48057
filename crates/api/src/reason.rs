//! The one vocabulary behind every condition, event, metric label and table.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! reasons {
    ($($topic:literal { $($name:ident $(($phrase:literal))?: $help:literal,)* })*) => {
        /// Why something is as it is. `docs/reasons.md` is generated from this list.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Reason {
            $($(#[doc = $help] $name,)*)*
            /// A reason that a newer release knows.
            #[default]
            #[serde(other)]
            Unrecognized,
        }

        impl Reason {
            /// Every reason with its explanation, by topic.
            pub const MANUAL: &[(&str, &[(Reason, &str)])] = &[$(($topic, &[$((Reason::$name, $help)),*])),*];

            /// What follows a count of disks, as in "4 too small".
            pub fn phrase(self) -> &'static str {
                match self {
                    $($($(Reason::$name => $phrase,)?)*)*
                    _ => "needing attention",
                }
            }
        }
    };
}

reasons! {
    "A disk is free, or does not match" {
        Free: "It is blank and idle. Discovery says this of a disk that a set could take.",
        NotSelected("not selected"): "No LocalVolume or LocalVolumeSet selects this node or disk.",
        WrongType("of another type"): "Its type is not in `deviceTypes`, which defaults to `disk`.",
        TooSmall("too small"): "It is below `minSize`, which defaults to 1Gi when `deviceInclusionSpec` is present.",
        TooLarge("too large"): "It is above `maxSize`.",
        WrongMechanics("with other mechanical properties"): "It does not match `deviceMechanicalProperties`, where \
            case matters.",
        WrongVendor("from another vendor"): "Its vendor contains none of `vendors`.",
        WrongModel("of another model"): "Its model contains none of `models`.",
        WrongTransport("on another transport"): "Its transport is not in `transports`.",
        ForeignTransport("from another storage system"): "It is a network or virtual device that another system \
            probably owns. List its transport in `transports` to take it.",
        NameExcluded("excluded by name"): "Its kernel name matches `deviceNameFilter`, or a glob there is malformed.",
        MaxDeviceCount("over maxDeviceCount"): "The node already has `maxDeviceCount` disks in this class.",
    }
    "A disk is someone else's" {
        HasSignature("holding data"): "It holds a filesystem, a RAID or volume manager label, or a partition table. \
            If the data is not needed, erase it with `wipefs -a`.",
        HasPartitions("partitioned"): "The kernel knows partitions of it. \
            Select those with the type `part`, or erase the table.",
        FirmwarePartition("reserved for firmware"): "Its partition type or label marks it as a boot or firmware \
            partition, or as one that the operating system keeps for its next update.",
        Mounted("mounted"): "It is mounted, or used as swap.",
        HasHolder("under another device"): "A device mapper, RAID, cache or loop device is built on it.",
        Busy("busy"): "A program holds it exclusively, or it is mounted in another namespace.",
        ReadOnly("read-only"): "The kernel marks it read-only.",
        Removable("removable"): "Sets skip removable media. A LocalVolume may name it.",
        DuplicatePath("reached by another path"): "It is one of several paths to a disk. \
            The multipath device, or else one path, stands for all.",
        LoopOverDevice("a loop over another device"): "It is a loop device that reads a block device, which is how \
            the kubelet pins a raw volume. It is never a disk of its own.",
        PartOfVolume("part of a volume"): "It is a partition or a holder of a disk that we already manage.",
        TakenByOther("taken by another resource"): "Another LocalVolume or LocalVolumeSet has it. \
            Paths win over filters, then the older resource.",
        LinkedElsewhere("linked elsewhere"): "A link under the link root, or a PV, that we did not make leads to it. \
            Remove that to free the disk.",
        CsiVolume("attached by a CSI driver"): "It is another driver's volume, or is made of one. Listing \
            its path in a LocalVolume does not override this.",
        SharedWithNode("kept by another node"): "Another node reaches the same disk and has it. \
            Its Lease `disk-…` in the operator's namespace says which.",
    }
    "A disk cannot be judged, or not yet" {
        Settling("settling"): "It has just appeared. It is judged once udev has seen it and the settle time has \
            passed.",
        Probing("being read"): "Its signatures are being read.",
        Unreadable("unreadable"): "It could not be described or read, or it is suspended. \
            An error is never taken for blank.",
        AmbiguousIdentity("indistinguishable"): "Two devices report the same serial and no real WWN, or claim the \
            listed link. Give them distinct serials, or list another path.",
        AttachmentPending("waiting on a CSI attachment"): "A CSI volume is attached to the node but matches no device, \
            so this may be it. A disk waits 60 s; a disk of that driver's cloud waits until the attachment is matched \
            or gone.",
        MayBeLostVolume("possibly a lost volume"): "It may be the disk of a PV that has lost its disk. \
            Delete that PV, or decide on its hold.",
        NodeTainted("on a tainted node"): "The node has a taint that no LocalVolume or LocalVolumeSet tolerates.",
        NoHostnameLabel("on a node without a hostname label"): "PVs are tied to their node by \
            `kubernetes.io/hostname`, which the node lacks.",
        NoStorageClass("waiting for the StorageClass"): "The controller has not made the StorageClass yet, or \
            you deleted a class of your own and have not applied it again.",
        ProvisioningFailed("failing"): "A step failed and is retried. The message has the cause.",
    }
    "A path of a LocalVolume" {
        PathMissing: "Nothing is at the path. That is normal on one node, and a warning when it is so on all.",
        NotABlockDevice: "The path leads to a file or a directory.",
        PathMoved: "The path now leads to another disk than the one it was pinned to. \
            A blank replacement is taken once the old PV is gone; list any other by its `/dev/disk/by-id` path.",
        ChangedWhileOffered("formatted by someone else"): "It was blank in our hands and someone has formatted it \
            since. It is offered again once its signatures are erased.",
    }
    "A disk that we manage" {
        Provisioning("being provisioned"): "Its PV is being made or replaced.",
        Provisioned: "It has a PV that no claim has taken.",
        Bound: "A claim has its PV.",
        Retained: "Its PV is released and the reclaim policy keeps the data. \
            Put another claim in the PV's `claimRef` to give it the data, or delete the PV and erase the disk.",
        Erasing: "It is being erased, or waits for other wipes to end.",
        StillInUse: "Its PV is released but the disk is still mounted or held. It is erased as soon as that ends.",
        ClaimStillExists: "Its PV is released but a claim still names it. \
            Delete that claim to have the disk erased, or remove the `uid` from the PV's `claimRef` to give it the \
            data.",
        WipeFailed: "Erasing failed and is retried with backoff. The message has the cause.",
        DiskMissing: "The disk is not on the node. Its link is removed until it is back.",
        DiskSwapped: "Another disk is where this one was. The link is removed so that no pod reaches the stranger.",
        LinkBroken: "The link's target no longer leads to the disk, which is present under another name. \
            Set the LocalVolumeDeviceLink's policy to `PreferredLinkTarget`.",
    }
    "A disk is held" {
        RetainedData: "Its PV is gone and it still holds a tenant's data.",
        VolumeVanished: "Its PV disappeared without a release that this node saw.",
        UnknownRelease: "Its PV is released, but this node never saw it bound, as after a restore.",
        RecordLost: "The node's record of it was lost or damaged, and its PV does not tell what it holds.",
        WipeInterrupted: "The authority for a wipe was withdrawn while it ran. Part of the data may be gone.",
        ChangedWhileAway: "It was unplugged, or the agent was not running, and it is not as we left it. What it holds \
            now may be someone else's.",
        SharedDisk: "Two PVs lead to it, so erasing one would erase the other.",
    }
    "A node" {
        AgentReady: "The agent is at work.",
        UpstreamAgentRunning: "An agent of upstream's operator still runs on the node. \
            Ours does nothing until it is gone.",
        LinkRootUnusable: "The link root cannot be written. Set `LOCAL_DISK_LOCATION` to a writable host path.",
        RecordsUnusable: "The agent cannot read or write its records. Free space in its state directory.",
        UdevFound: "The udev database is readable.",
        NoUdev: "The node has no udev database, so there are no stable links and a `mkfs` goes unnoticed until a disk \
            is claimed.",
        NodeLost: "The Node was deleted and has not come back within the grace period. Its used disks are \
            remembered until you `forget` them.",
        AgentRemoved: "Nothing selects the node any more, so no agent runs there. Its missing disks and its force \
            wipes are remembered until you `forget` them.",
        AttachmentsUnreadable: "The agent cannot list VolumeAttachments, so it takes and erases no disk. The \
            message has the cause.",
    }
    "A LocalVolume, LocalVolumeSet or LocalVolumeDiscovery" {
        Reconciled: "Every selected node that is up has acted on this generation.",
        NoMatchingDisks: "The nodes have acted and no disk was taken. The message says why.",
        NoMatchingNodes: "No node matches the selector and tolerations.",
        WaitingForNodes: "Some selected nodes have not acted on this generation yet.",
        NodesDown: "Some selected nodes are not Ready.",
        DisksNeedAttention: "Some paths or volumes cannot be used. The message names them.",
        AgentsAvailable: "The agents' pods are running.",
        AgentsUnavailable: "The agents' DaemonSet is missing, rolling out, or has pods that are not ready.",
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
    "A LocalVolumeDeviceLink" {
        PreferredTargetNotFound: "The policy asks for a `/dev/disk/by-id` target and the disk has none.",
        TargetAlreadyClaimed: "Every `/dev/disk/by-id` name of the disk is also claimed by another disk.",
        RenameSymlinkFailed: "The link could not be replaced.",
    }
    "Directories" {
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
    "Events" {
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

impl Reason {
    /// Whether this keeps a disk only from filters. Naming a disk by its path overrules it.
    pub fn stops_only_filters(self) -> bool {
        use Reason::{FirmwarePartition, HasSignature, ReadOnly, Removable};
        matches!(self, HasSignature | FirmwarePartition | ReadOnly | Removable)
    }

    /// Whether this passes by itself within seconds.
    pub fn is_brief(self) -> bool {
        matches!(self, Reason::Settling | Reason::Probing | Reason::Provisioning | Reason::NoStorageClass)
    }

    pub fn because(self, message: impl Into<String>) -> Finding {
        Finding { reason: self, message: message.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A reason, with the particulars.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// One word for the cause, the same in conditions, events and metrics.
    // No enum in the schema: an agent may be newer than the CRD.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The particulars, and the fix where there is one.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}
