//! Reading what a newer release wrote. What this release does not know costs only the entry that has it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For `deserialize_with`: a list, without the entries that cannot be read.
pub fn known_entries<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let entries = Vec::<Known<T>>::deserialize(deserializer)?;
    Ok(entries.into_iter().filter_map(|entry| entry.0).collect())
}

/// For `deserialize_with`: a field that is `None` if it cannot be read.
pub fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(deserializer)?).ok())
}

/// For `deserialize_with`: a field that has its default if it cannot be read.
pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(deserializer: D) -> Result<T, D::Error> {
    if_known(deserializer).map(Option::unwrap_or_default)
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Known<T>(#[serde(deserialize_with = "if_known")] Option<T>);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Decision, DiskState, LocalVolumeNodeStatus, Reason};

    #[test]
    fn a_report_of_a_newer_release_loses_only_what_is_new() {
        let disk = |name| json!({ "name": name, "state": "Bound", "reason": "Bound", "message": "", "identity": {} });
        let (mut newer, mut unreadable) = (disk("sda"), disk("sdb"));
        newer["owner"] = json!({ "kind": "LocalVolumeArray", "name": "fast" });
        newer["hold"] = json!({ "id": "1", "decisions": ["restore", "wipe"] });
        newer["wipe"] = json!({ "policy": "Sanitize", "percent": 1 });
        (newer["reason"], newer["transport"], newer["health"]) = ("InPool".into(), "cxl".into(), "good".into());
        unreadable["size"] = "1Ti".into();
        let owners =
            ["LocalVolumeArray", "LocalVolumeSet"].map(|kind| json!({ "kind": kind, "name": "a", "uid": kind }));
        let counts = json!({ "disks": 3, "volumes": 3, "needAttention": 0, "pools": 1 });
        let report =
            json!({ "counts": counts, "disks": [newer, unreadable, disk("sdc")], "owners": owners, "ledger": "kept" });

        let report = LocalVolumeNodeStatus::deserialize(report).unwrap();
        assert_eq!(Vec::from_iter(report.disks.iter().map(|disk| &disk.name)), ["sda", "sdc"]);
        let sda = &report.disks[0];
        assert_eq!((sda.state, sda.verdict.reason, &sda.owner), (DiskState::Bound, Reason::Unrecognized, &None));
        assert_eq!(sda.hold.as_ref().unwrap().decisions, [Decision::Wipe]);
        assert_eq!(Vec::from_iter(report.owners.iter().map(|owner| &owner.uid)), ["LocalVolumeSet"]);
        assert_eq!(report.ledger, "kept");
    }
}
