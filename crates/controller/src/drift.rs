//! Whether a live object still is what was rendered.

use serde_json::Value;

/// Whether `live` has everything that `wanted` sets. Lists must match entry for entry; maps may have more keys.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, value)| covers(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        _ => live == wanted || (is_nothing(live) && is_nothing(wanted)),
    }
}

/// Whether two pod templates are the same, so that nothing was added either.
pub fn same_template(live: &Value, wanted: &Value) -> bool {
    covers(live, wanted) && covers(wanted, live)
}

/// The API server drops empty fields, and fills some absent ones with an empty value.
fn is_nothing(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_nothing),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn added_keys_are_no_drift_but_added_entries_and_changed_values_are() {
        let wanted = json!({ "rules": [{ "verbs": ["get"] }], "tolerations": [], "hostPID": false });
        for (live, covered) in [
            (json!({ "rules": [{ "verbs": ["get"] }], "uid": "1" }), true),
            (json!({ "rules": [{ "verbs": ["get", "delete"] }] }), false),
            (json!({ "rules": [{ "verbs": ["get"] }], "tolerations": [{ "key": "a" }] }), false),
            (json!({ "rules": [{ "verbs": ["get"] }], "hostPID": true }), false),
            (json!({}), false),
        ] {
            assert_eq!(covers(&live, &wanted), covered, "{live}");
        }
    }

    #[test]
    fn in_a_template_an_added_key_is_drift() {
        let wanted = json!({ "spec": { "hostPID": true } });
        assert!(same_template(&json!({ "spec": { "hostPID": true, "securityContext": {} } }), &wanted));
        assert!(!same_template(&json!({ "spec": { "hostPID": true, "nodeSelector": { "a": "b" } } }), &wanted));
    }
}
