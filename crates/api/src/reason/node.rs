//! Whether a node's agent can work.

reasons! {
    NodeReason
    NODES = "A node" {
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
}
