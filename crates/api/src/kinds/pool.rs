use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Scheduling, pool_schema, schema};
use crate::condition::Condition;
use crate::{ClassStatus, ReclaimPolicy};

/// Which space is cut into volumes, on which nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "local.storage.openshift.io", version = "v1alpha1", kind = "LocalVolumePool", namespaced)]
#[kube(status = "LocalVolumePoolStatus", shortname = "lvpool", shortname = "lvpools")]
#[kube(doc = "A LocalVolumePool makes volumes of the size that each claim asks for, from space on the nodes. \
              The size is enforced, and a volume can be expanded, cloned and snapshotted.")]
#[kube(printcolumn(name = "StorageClass", type_ = "string", json_path = ".spec.storageClassName"))]
#[kube(printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.size"))]
#[kube(printcolumn(name = "Free", type_ = "string", json_path = ".status.free"))]
#[kube(printcolumn(name = "Volumes", type_ = "integer", json_path = ".status.volumes"))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Available')].status"
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Degraded')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = pool_schema::one_back_end()))]
pub struct LocalVolumePoolSpec {
    /// The StorageClass that claims name. It is created if it does not exist, and cannot be changed.
    #[schemars(schema_with = "pool_schema::class_name")]
    pub storage_class_name: String,
    #[serde(flatten)]
    pub scheduling: Scheduling,
    /// The filesystem of new volumes: xfs (the default) or ext4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pool_schema::fs_type")]
    pub fs_type: Option<FsType>,
    /// What happens to a new volume when its claim is deleted: Delete (the default) erases it, and Retain keeps the
    /// data. If your own StorageClass disagrees, Retain wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::reclaim_policy")]
    pub reclaim_policy: Option<ReclaimPolicy>,
    /// At 1 (the default), every byte of a new volume is reserved. Above 1, volumes take space only as they are
    /// written, their sizes may add up to this many times the pool's, and writes fail if the pool fills.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub overcommit_ratio: Option<f64>,
    /// Keeps the volumes as files in directories of the nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directories: Option<PoolDirectories>,
    /// Keeps the volumes on raw disks. This release refuses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pool_schema::any_object")]
    pub disks: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolDirectories {
    /// Absolute paths on the nodes. One that does not exist is created. A glob, such as /mnt/disks/*, matches only
    /// directories at which a filesystem is mounted. An entry cannot be removed while it has volumes.
    #[schemars(schema_with = "pool_schema::paths")]
    pub paths: Vec<String>,
    /// How much of each path's filesystem is left for other uses: a percentage or a size. The default is 10%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pool_schema::keep_free")]
    pub keep_free: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FsType {
    #[default]
    Xfs,
    Ext4,
}

/// What the nodes report, added up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalVolumePoolStatus {
    /// Available says whether claims can get volumes, and Degraded whether something needs a person.
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How many nodes have a usable part of the pool.
    pub nodes: usize,
    /// The sizes of its volumes and snapshots plus what is free, rounded for display.
    pub size: String,
    /// What new volumes can still get, rounded for display.
    pub free: String,
    /// The same as size, in bytes.
    pub size_bytes: u64,
    /// The same as free, in bytes.
    pub free_bytes: u64,
    /// How many PersistentVolumes it has.
    pub volumes: usize,
    /// The entries of paths that have volumes or snapshots on some node.
    #[schemars(schema_with = "pool_schema::paths_in_use")]
    pub paths_in_use: Vec<String>,
    /// The StorageClass as it was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<ClassStatus>,
}

impl std::fmt::Display for FsType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
