//! What every test of the planner starts from, and what the API server makes of its manifests and patches.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::PersistentVolume;
use lso_api::names::{finalizer, label};
use lso_api::owner::{Owner, OwnerKind};
use lso_api::volume::Volume;
use lso_planner::{DeviceLink, NodeState};
use serde::Deserialize;
use serde_json::{Value, json};

/// A node that has udev, and no disk yet.
pub fn empty_node(link_root: &str) -> NodeState {
    let mut observed = NodeState::default();
    observed.settings.namespace = "storage".into();
    observed.settings.link_root = link_root.into();
    observed.settings.settle_time = Duration::from_secs(1);
    observed.node.name = "worker-0".into();
    observed.node.labels.insert(label::HOSTNAME.into(), "host-0".into());
    observed.machine.has_udev = true;
    observed
}

/// A resource named `disks`, which the controller has taken up.
pub fn owner(kind: OwnerKind, uid: &str, generation: u64, spec: Value) -> Owner {
    let metadata = json!({ "name": "disks", "uid": uid, "generation": generation, "finalizers": [finalizer::OWNER] });
    Owner::read(kind, &serde_json::from_value(json!({ "metadata": metadata, "spec": spec })).unwrap())
}

pub fn create_volume(manifest: &Value, uid: String) -> Volume {
    Volume { uid, ..PersistentVolume::deserialize(manifest).unwrap().into() }
}

pub fn patch_volume(volume: &mut Volume, patch: &Value) {
    let merge = |map: &mut BTreeMap<String, String>, patch: &Value| {
        for (key, value) in patch.as_object().into_iter().flatten() {
            map.remove(key);
            map.extend(value.as_str().map(|value| (key.clone(), value.to_owned())));
        }
    };
    merge(&mut volume.labels, &patch["metadata"]["labels"]);
    merge(&mut volume.annotations, &patch["metadata"]["annotations"]);
    if let Ok(finalizers) = Vec::deserialize(&patch["metadata"]["finalizers"]) {
        volume.finalizers = finalizers;
    }
    if let Some(policy) = patch["spec"]["persistentVolumeReclaimPolicy"].as_str() {
        volume.reclaim_policy = policy.to_owned();
    }
    if let Some(capacity) = patch["spec"]["capacity"]["storage"].as_str() {
        volume.capacity = lso_api::quantity::parse(capacity).unwrap();
    }
}

pub fn apply_device_link(links: &mut BTreeMap<String, DeviceLink>, manifest: &Value) {
    let metadata = &manifest["metadata"];
    let owner_uid = metadata["ownerReferences"][0]["uid"].as_str().map(str::to_owned);
    let name = metadata["name"].as_str().unwrap().to_owned();
    links.entry(name).or_insert(DeviceLink { owner_uid, ..DeviceLink::default() });
}
