//! A node with a disk in each state that a command treats apart.

use k8s_openapi::api::core::v1::PersistentVolume;
use lso_api::names::{self, annotation};
use lso_api::scheduling::NodeFacts;
use lso_api::volume::Volume;
use serde_json::{Value, from_value, json};

use crate::state::Inventory;

const GIB: u64 = 1 << 30;

fn disk(name: &str, state: &str, reason: &str, message: &str, more: Value) -> Value {
    let mut disk = json!({
        "name": name, "state": state, "reason": reason, "message": message, "type": "disk", "size": 100 * GIB,
        "model": "SSD", "paths": [format!("/dev/disk/by-id/ata-{name}")], "identity": { "serial": format!("S-{name}") },
    });
    disk.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    disk
}

pub fn volume(name: &str, phase: &str) -> Volume {
    let claim = (phase != "Available").then(|| json!({ "namespace": "db", "name": "data", "uid": "1" }));
    let object = json!({
        "metadata": { "name": name, "annotations": { annotation::PROVISIONED_BY: names::provisioner("n1") } },
        "spec": { "storageClassName": "fast", "capacity": { "storage": "100Gi" }, "claimRef": claim },
        "status": { "phase": phase },
    });
    from_value::<PersistentVolume>(object).unwrap().into()
}

pub fn observed() -> Inventory {
    let owner = json!({ "kind": "LocalVolumeSet", "name": "fast" });
    let pv = |name: &str, claim| json!({ "name": name, "storageClass": "fast", "capacity": 100 * GIB, "claim": claim });
    let xfs = json!({ "signature": "xfs", "obstacles": [{ "reason": "HasSignature", "message": "it holds xfs" }] });
    let held = json!({ "owner": owner, "needsAttention": true, "hold": { "id": "h1", "decisions": ["wipe", "keep"] } });
    let wiping =
        json!({ "owner": owner, "volume": pv("pv-e", Value::Null), "wipe": { "policy": "Zero", "percent": 40 } });
    let wipe = lso_api::Decision::Wipe.command("storage", "n1", "h1");
    let disks = [
        disk("sda", "Free", "NotSelected", "nothing selects it", json!({})),
        disk("sdb", "InUse", "HasSignature", "it holds xfs", xfs),
        disk("sdc", "Bound", "Bound", "", json!({ "owner": owner, "volume": pv("pv-c", json!("db/data")) })),
        disk("sdd", "Held", "RetainedData", &format!("it holds a tenant's data. To erase it: {wipe}"), held),
        disk("sde", "Wiping", "Erasing", "its claim is gone", wiping),
    ];
    let labels = [(names::label::HOSTNAME.to_owned(), "n1".to_owned())].into();
    let counts = json!({ "disks": 5, "volumes": 2, "needAttention": 1 });
    Inventory {
        namespace: "storage".into(),
        nodes: [("n1".into(), NodeFacts { name: "n1".into(), labels, ready: true, ..NodeFacts::default() })].into(),
        reports: [("n1".into(), from_value(json!({ "counts": counts, "disks": disks })).unwrap())].into(),
        owners: Vec::new(),
        volumes: vec![volume("pv-c", "Bound"), volume("pv-e", "Released")],
    }
}
