//! What a plan consists of.

use lso_api::owner::{OwnerId, OwnerKind};
use lso_api::volume::Volume;
use lso_api::{Finding, LocalVolumeDeviceLinkStatus};
use serde_json::Value;

use crate::lifecycle::Permit;
use crate::record::Record;

/// Steps that run in order and stop at the first failure. Tasks are independent of each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// The id of the record that the task is for, or else the name of the object.
    pub key: String,
    pub steps: Vec<Step>,
}

impl Task {
    /// A chore only keeps a device link true. No volume and no report waits for it.
    pub fn is_chore(&self) -> bool {
        use Step::{ApplyDeviceLink, DeleteDeviceLink, WriteDeviceLinkStatus};
        let is_chore =
            |step| matches!(step, &ApplyDeviceLink { .. } | &WriteDeviceLinkStatus { .. } | &DeleteDeviceLink { .. });
        self.steps.iter().all(is_chore)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Durable before the next step begins.
    Save(Box<Record>),
    Drop {
        record: String,
    },
    /// Creates or replaces a link, atomically.
    Link {
        link: String,
        target: String,
    },
    Unlink {
        link: String,
    },

    /// Fails unless a live read finds the PV at exactly this version.
    Confirm(VolumeRef),
    /// Fails unless a live read finds no PV of this name.
    ConfirmAbsent {
        volume: String,
    },
    /// Fails if a live read finds any claim that names this PV.
    ConfirmUnclaimed {
        volume: String,
    },
    /// Creates the PV, then saves the record as it is after [`Event::VolumeCreated`](crate::Event).
    Offer {
        manifest: Value,
        record: Box<Record>,
    },
    /// A JSON merge patch, which fails unless the PV is at this version.
    Patch(VolumeRef, Value),
    /// Fails unless the PV is at this version. Our finalizer keeps it, and no claim can take it any more.
    Delete(VolumeRef),

    /// Fails if another node holds the lock.
    Lock {
        name: String,
    },
    Unlock {
        name: String,
    },
    /// Starts the wipe in the background. When it has finished, [`Record::cleaned`] is saved.
    Wipe(Box<Permit>),

    ApplyDeviceLink {
        manifest: Value,
    },
    WriteDeviceLinkStatus {
        name: String,
        uid: String,
        status: Box<LocalVolumeDeviceLinkStatus>,
    },
    DeleteDeviceLink {
        name: String,
        uid: String,
    },
    /// Removes a decision annotation whose hold is over.
    ClearDecision {
        hold: String,
    },
    Announce(Notice),
}

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeRef {
    pub name: String,
    pub uid: String,
    pub version: String,
}

impl From<&Volume> for VolumeRef {
    fn from(volume: &Volume) -> Self {
        VolumeRef { name: volume.name.clone(), uid: volume.uid.clone(), version: volume.version.clone() }
    }
}

/// An event.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub about: Subject,
    pub warning: bool,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Owner(OwnerId),
    Volume {
        name: String,
        uid: String,
        owner_kind: Option<OwnerKind>,
    },
    /// The node's report, for a disk that has no owner.
    Node,
}

impl Subject {
    pub fn owner_of(record: &Record) -> Subject {
        record.owner.clone().map_or(Subject::Node, Subject::Owner)
    }

    pub(crate) fn volume(volume: &Volume) -> Subject {
        let owner_kind = volume.owner().map(|(owner, _)| owner.kind);
        Subject::Volume { name: volume.name.clone(), uid: volume.uid.clone(), owner_kind }
    }

    pub(crate) fn tell(self, finding: Finding) -> Step {
        Step::Announce(Notice { about: self, warning: false, finding })
    }

    pub(crate) fn warn(self, finding: Finding) -> Step {
        Step::Announce(Notice { about: self, warning: true, finding })
    }
}

pub(crate) fn save(record: Record) -> Step {
    Step::Save(Box::new(record))
}
