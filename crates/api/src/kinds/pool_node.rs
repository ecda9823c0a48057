use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HoldReport, is_default};
use crate::Finding;
use crate::tolerant::known_entries;

/// Empty: a node is told what to do by LocalVolumePools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "local.storage.openshift.io", version = "v1alpha1", kind = "LocalVolumePoolNode", namespaced)]
#[kube(status = "LocalVolumePoolNodeStatus", shortname = "lvpoolnode", shortname = "lvpoolnodes")]
#[kube(
    doc = "A LocalVolumePoolNode is how a node reports its part of each pool, and every volume and snapshot in it. \
              It has the name of its Node, and only that node writes its status."
)]
pub struct LocalVolumePoolNodeSpec {}

/// What the node reports. It is written only when it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalVolumePoolNodeStatus {
    /// Each pool that selects the node or has volumes on it.
    #[serde(deserialize_with = "known_entries")]
    pub pools: Vec<PoolReport>,
    /// Every volume and snapshot in those pools, whether or not the cluster has an object for it.
    #[serde(deserialize_with = "known_entries")]
    pub volumes: Vec<PoolVolumeReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolReport {
    /// The name of the LocalVolumePool.
    pub name: String,
    /// Its UID. Empty if it is gone and has left volumes behind.
    pub uid: String,
    /// The generation of its spec that the node has acted on.
    pub observed_generation: i64,
    /// The bytes that its volumes and snapshots were promised.
    pub promised: u64,
    /// The bytes that new volumes can still get. It follows other uses of the filesystem in steps of 1%.
    pub free: u64,
    /// The largest volume that fits, in bytes.
    pub largest: u64,
    /// Its directories, or its LVM volume groups, on this node.
    pub paths: Vec<PoolPathReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolPathReport {
    /// The directory, or the name of the volume group.
    pub path: String,
    /// The disks of the volume group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disks: Vec<String>,
    /// Those of them that the pool no longer selects. Each is erased and given back once it has no volumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leaving_disks: Vec<String>,
    /// For an encrypted pool, when its key here was last wrapped with a new passphrase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passphrase_changed: Option<String>,
    /// Where its filesystem was mounted when it was last usable. Empty if it never was.
    pub mount_point: String,
    /// Whether it had volumes or snapshots then.
    #[serde(skip_serializing_if = "is_default")]
    pub in_use: bool,
    /// Why it takes no new volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolVolumeReport {
    /// Its CSI volume handle or snapshot handle.
    pub id: String,
    /// The name of its LocalVolumePool.
    pub pool: String,
    /// The directory or the volume group that it is in.
    pub path: String,
    /// Whether it is a snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: bool,
    /// Its size in bytes.
    pub size: u64,
    /// Its PersistentVolume or VolumeSnapshotContent. Absent if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The claim, or the VolumeSnapshot, that it was last for, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// What is wrong with it, and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Finding>,
    /// The decision that it waits for, if it has no object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldReport>,
}
