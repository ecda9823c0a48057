//! How Prometheus finds the metrics.

use std::collections::BTreeMap;

use lso_api::names::{self, label};
use serde_json::json;

use super::{alerts, metadata};
use crate::objects::{PROMETHEUS_RULE, RENDERED_IF_DEFINED, Rendered, SERVICE, SERVICE_MONITOR};

/// A ServiceMonitor that old releases of upstream left behind, for a port that nothing serves.
pub const UPSTREAMS_LEFTOVER: &str = "local-storage-operator-metrics";

/// A Service for the pods with this label, and its ServiceMonitor.
pub fn scraping(name: &str, (key, app): (&str, &str), port: u16, namespace: &str) -> [Rendered; 2] {
    let service = json!({
        "metadata": metadata(app, namespace),
        "spec": {
            "selector": { key: app },
            "ports": [{ "name": "metrics", "port": port, "protocol": "TCP", "targetPort": "metrics" }],
        },
    });
    let monitor = json!({
        "metadata": metadata(app, namespace),
        "spec": {
            "selector": { "matchLabels": { label::APP: app } },
            "endpoints": [{ "port": "metrics", "path": "/metrics", "scheme": "http", "interval": "1m" }],
        },
    });
    [SERVICE.render(name, service), SERVICE_MONITOR.render(name, monitor)]
}

pub fn of_controller(namespace: &str) -> Vec<Rendered> {
    let [service, monitor] = scraping("local-storage-controller-metrics", ("name", names::OPERATOR), 8080, namespace);
    let rules = json!({ "metadata": metadata(names::OPERATOR, namespace), "spec": alerts::rules() });
    vec![service, monitor, PROMETHEUS_RULE.render(names::OPERATOR, rules)]
}

/// Adds the labels by which a Prometheus picks its monitors and rules. Ours win, as we find our objects by them.
pub fn add_labels(objects: &mut [Rendered], labels: &BTreeMap<String, String>) {
    for object in objects.iter_mut().filter(|object| RENDERED_IF_DEFINED.contains(&object.key.kind)) {
        for (key, value) in labels {
            let slot = &mut object.body["metadata"]["labels"][key];
            if slot.is_null() {
                *slot = json!(value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_labels_go_on_monitors_and_rules_and_never_replace_ours() {
        let mut objects = of_controller("storage");
        add_labels(
            &mut objects,
            &[("release", "stack"), (label::APP, "mine")].map(|(k, v)| (k.into(), v.into())).into(),
        );
        let labelled =
            |key: &str| Vec::from_iter(objects.iter().map(|object| object.body["metadata"]["labels"][key].as_str()));
        assert_eq!(labelled("release"), [None, Some("stack"), Some("stack")]);
        assert_eq!(labelled(label::APP), [Some(names::OPERATOR); 3]);
    }
}
