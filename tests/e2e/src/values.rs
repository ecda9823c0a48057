//! Reading and building API objects as plain JSON.

use serde_json::{Value, json};

/// Shorthands on an object. What is absent reads as empty.
pub trait Fields {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn phase(&self) -> &str;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    fn condition(&self, kind: &str) -> &Value;
    /// Whether the status is about the latest spec.
    fn is_current(&self) -> bool;
    fn is_deleting(&self) -> bool;
    /// Of a pod or a node.
    fn is_ready(&self) -> bool;
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn phase(&self) -> &str {
        self["status"]["phase"].text()
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].text()
    }

    fn annotation(&self, key: &str) -> &str {
        self["metadata"]["annotations"][key].text()
    }

    fn condition(&self, kind: &str) -> &Value {
        self["status"]["conditions"].items().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    fn is_current(&self) -> bool {
        self["status"]["observedGeneration"] == self["metadata"]["generation"]
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True" && !self.is_deleting()
    }
}

/// `base` after a JSON merge patch: maps merge, lists are replaced, and null removes.
pub fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// The objects of a YAML file.
pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).expect("the YAML should parse")
}

/// The objects of a YAML file under `deploy/`.
pub fn deployed(path: &str) -> Vec<Value> {
    documents(&std::fs::read_to_string(format!("{}/../../deploy/{path}", env!("CARGO_MANIFEST_DIR"))).expect(path))
}

/// A node selector for one node, by name.
pub fn on_node(name: &str) -> Value {
    json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]})
}

/// The name that upstream gives the PV of a link: 32-bit FNV-1a, unpadded.
pub fn upstream_volume_name(link_name: &str, node: &str, class: &str) -> String {
    let mut hash = 0x811c_9dc5_u32;
    for byte in format!("{link_name}{node}{class}").bytes() {
        hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    }
    format!("local-pv-{hash:x}")
}
