use std::collections::BTreeMap;
use std::fmt;

use kube::CustomResource;
use lso_disk::{Health, Identity, Transport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{WipePolicy, is_default};
use crate::condition::Condition;
use crate::owner::OwnerId;
use crate::tolerant::{if_known, known_entries, or_default};
use crate::{Decision, Finding};

/// Empty: a node is told what to do by LocalVolumes and LocalVolumeSets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "local.storage.openshift.io", version = "v1alpha1", kind = "LocalVolumeNode", namespaced)]
#[kube(status = "LocalVolumeNodeStatus", shortname = "lvnode", shortname = "lvnodes")]
#[kube(doc = "A LocalVolumeNode is how a node reports every disk it has, and why each was or was not taken. \
              It has the name of its Node, and only that node writes its status. When no agent runs there any more, \
              the controller cuts it down to the disks that may still hold data.")]
#[kube(printcolumn(name = "Disks", type_ = "integer", json_path = ".status.counts.disks"))]
#[kube(printcolumn(name = "Volumes", type_ = "integer", json_path = ".status.counts.volumes"))]
#[kube(printcolumn(name = "Attention", type_ = "integer", json_path = ".status.counts.needAttention"))]
#[kube(printcolumn(name = "Agent", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct LocalVolumeNodeSpec {}

/// What the node reports. It is written only when it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalVolumeNodeStatus {
    /// Ready says whether the agent can work, and UdevAvailable whether it sees the udev database.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Totals of the list of disks.
    pub counts: Counts,
    /// Every block device of the node, and every disk of ours that is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "known_entries")]
    pub disks: Vec<DiskReport>,
    /// What the node did for each resource that selects its disks or has volumes on it.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "known_entries")]
    pub owners: Vec<OwnerReport>,
    /// A copy of the node's records, from which it rebuilds any that it loses.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ledger: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Block devices that are present.
    pub disks: usize,
    /// Disks that have a PersistentVolume.
    pub volumes: usize,
    /// Disks that are held, or whose volume cannot be used.
    pub need_attention: usize,
}

/// One disk and the verdict on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiskReport {
    /// The kernel's name, such as sdb. Absent for a missing disk.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Free, InUse or Unknown for a disk that is not ours; else Provisioning, Available, Bound, Released, Wiping,
    /// Held or Missing.
    #[schemars(with = "String")]
    pub state: DiskState,
    #[serde(flatten)]
    pub verdict: Finding,
    /// The type as lsblk prints it.
    #[serde(rename = "type", default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The size in bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: u64,
    /// The model.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The vendor.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vendor: String,
    /// How the disk is attached.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "or_default")]
    #[schemars(with = "String")]
    pub transport: Transport,
    /// Whether the disk spins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotational: bool,
    /// Its stable paths, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// What tells it from every other disk.
    pub identity: Identity,
    /// The filesystem or other signature that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// The UUID of its LVM physical volume, if a LocalVolumePool made that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool_member: Option<String>,
    /// Everything that would keep a LocalVolumeSet from taking it, whatever its filter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<Finding>,
    /// The LocalVolume, LocalVolumeSet or LocalVolumePool that has it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_known")]
    pub owner: Option<OwnerId>,
    /// Its PersistentVolume or, for a member of a pool, its LVM physical volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<VolumeReport>,
    /// The claim whose data it holds, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_claim: Option<String>,
    /// The wipe that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_known")]
    pub wipe: Option<WipeReport>,
    /// The decision that it waits for or, if it is skipped only for its old data, is open to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldReport>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_known")]
    pub health: Option<Health>,
    /// Whether an admin has taken it out of service, so that it takes no new volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordoned: bool,
    /// Whether a person should look at it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_attention: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DiskState {
    Free,
    InUse,
    Provisioning,
    Available,
    Bound,
    Released,
    Wiping,
    Held,
    Missing,
    #[default]
    #[serde(other)]
    Unknown,
}

impl DiskState {
    pub fn is_ours(self) -> bool {
        !matches!(self, DiskState::Free | DiskState::InUse | DiskState::Unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeReport {
    /// Its name.
    pub name: String,
    /// Its StorageClass.
    pub storage_class: String,
    /// Its capacity in bytes.
    pub capacity: u64,
    /// The claim that it names, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WipeReport {
    /// Quick or Zero.
    pub policy: WipePolicy,
    /// How much is done. Zero writes up to 50 and verifies from there.
    pub percent: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HoldReport {
    /// Names this hold alone. To decide, annotate this object with hold.local.storage.openshift.io/ID=DECISION.
    pub id: String,
    /// The decisions that are possible: wipe erases the disk, keep uses it as it is, forget drops what we know of it.
    /// keep:NAMESPACE/NAME gives its data to that claim alone.
    #[schemars(with = "Vec<String>")]
    #[serde(deserialize_with = "known_entries")]
    pub decisions: Vec<Decision>,
}

impl fmt::Display for DiskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnerReport {
    #[serde(flatten)]
    pub id: OwnerId,
    /// Its UID.
    pub uid: String,
    /// The latest generation for which the node has nothing left to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many disks it has on this node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disks: usize,
    /// For a set: how many disks it did not take, by cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<SkippedDisks>,
    /// For a LocalVolume: the listed paths that exist on this node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_paths: Vec<String>,
    /// Paths and volumes that cannot be used, by path or name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub problems: BTreeMap<String, Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkippedDisks {
    /// One word for the cause.
    #[schemars(with = "String")]
    pub reason: crate::Reason,
    /// For HasSignature, what the disks hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// How many disks.
    pub count: usize,
}

impl LocalVolumeNodeStatus {
    /// Whether no agent keeps it any more, so that it is only what the cluster remembers of the node.
    pub fn is_unattended(&self) -> bool {
        let reasons = [crate::Reason::NodeLost, crate::Reason::AgentRemoved].map(|reason| reason.to_string());
        self.conditions.iter().any(|condition| reasons.contains(&condition.reason))
    }

    /// Whether the node has disks that only a running agent can see through.
    pub fn needs_agent(&self) -> bool {
        self.disks.iter().any(|disk| disk.state.is_ours() && disk.state != DiskState::Missing)
    }
}
