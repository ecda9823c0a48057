//! How Prometheus finds the metrics.

use lso_api::names::{self, label};
use serde_json::json;

use super::metadata;
use crate::objects::{Rendered, SERVICE, SERVICE_MONITOR};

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
    scraping("local-storage-controller-metrics", ("name", names::OPERATOR), 8080, namespace).into()
}
