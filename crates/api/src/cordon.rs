//! The disks that an admin has taken out of service. They are listed on the Node, which outlives any resource of ours.

use std::collections::BTreeMap;

use crate::names::annotation::CORDONED_DISKS;

/// Each is a name that a disk [answers to](lso_disk::Identity::answers_to).
pub fn cordoned_disks(node_annotations: &BTreeMap<String, String>) -> Vec<String> {
    let names = node_annotations.get(CORDONED_DISKS).into_iter().flat_map(|list| list.split([',', '\n']));
    names.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
