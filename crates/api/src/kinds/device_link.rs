use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema;
use crate::condition::Condition;

/// The volume, and what may be done to its link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "local.storage.openshift.io", version = "v1", kind = "LocalVolumeDeviceLink", namespaced)]
#[kube(status = "LocalVolumeDeviceLinkStatus")]
#[kube(doc = "A LocalVolumeDeviceLink shows where the link of one PersistentVolume leads, and says whether the node \
              may lead it to another name of the same disk. The node makes one for each PersistentVolume.")]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"))]
#[kube(printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy"))]
#[kube(printcolumn(name = "Target", type_ = "string", json_path = ".status.currentLinkTarget"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct LocalVolumeDeviceLinkSpec {
    /// The name of the PersistentVolume.
    #[schemars(length(min = 1, max = 253))]
    pub persistent_volume_name: String,
    /// The name of the Node.
    #[schemars(length(min = 1, max = 253))]
    pub node_name: String,
    /// None (the default) leaves the link alone and alerts when a better target exists. CurrentLinkTarget leaves it
    /// alone without an alert. PreferredLinkTarget leads it to the preferred target, once that is proven to be the
    /// same disk.
    #[serde(default)]
    pub policy: LinkPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LinkPolicy {
    #[default]
    None,
    CurrentLinkTarget,
    PreferredLinkTarget,
}

/// The link as the node sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalVolumeDeviceLinkStatus {
    /// Where the link points.
    #[schemars(length(min = 1, max = 4096))]
    pub current_link_target: String,
    /// The disk's best path under /dev/disk/by-id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub preferred_link_target: Option<String>,
    /// The UUID of the filesystem on the disk.
    #[serde(rename = "filesystemUUID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub filesystem_uuid: Option<String>,
    /// The link itself, which is the PersistentVolume's path. It never changes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096), extend("x-kubernetes-validations" = [schema::set_once()]))]
    pub persistent_volume_symlink_path: String,
    /// Every path under /dev/disk/by-id that leads to this disk alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "set"))]
    pub valid_link_targets: Vec<String>,
    /// SymlinkRecreateError is True while the policy cannot be followed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
