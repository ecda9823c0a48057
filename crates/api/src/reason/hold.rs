//! Why a disk waits for a person. A record stores these names, so none may change.

reasons! {
    HoldReason
    HOLDS = "A disk is held" {
        RetainedData: "Its PV is gone and it still holds a tenant's data.",
        OldData: "It held data before it was ours, and an admin has asked for that to be erased.",
        VolumeVanished: "Its PV disappeared without a release that this node saw.",
        UnknownRelease: "Its PV is released, but this node never saw it bound, as after a restore.",
        RecordLost: "The node's record of it was lost or damaged, and its PV does not tell what it holds.",
        WipeInterrupted: "The authority for a wipe was withdrawn while it ran. Part of the data may be gone.",
        ChangedWhileAway: "It was unplugged, or the agent was not running, and it is not as we left it. What it holds \
            now may be someone else's.",
        SharedDisk: "Two PVs lead to it, so erasing one would erase the other.",
        CsiVolume: "Another driver has attached it since we took it, so what it holds may be that driver's.",
        LoopOverDevice: "It is a loop device that now reads another block device, so what it holds is not ours.",
    }
}
