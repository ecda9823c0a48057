//! The controller's own objects: the one source of every way to install it.

use lso_api::names::OPERATOR;
use lso_controller::render::rights;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "openshift-local-storage";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The first to have ValidatingAdmissionPolicy, and `optionalOldSelf` in CRDs.
pub const MIN_KUBERNETES: &str = "1.30.0";
pub const SUMMARY: &str = "Turns the disks and directories of Kubernetes nodes into PersistentVolumes";
pub const IMAGE: &str = concat!("localhost/local-storage-operator:", env!("CARGO_PKG_VERSION"));
const RBAC: &str = "rbac.authorization.k8s.io";

pub fn namespace() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {
            "name": NAMESPACE,
            // The agents are privileged and mount host paths.
            "labels": {
                "pod-security.kubernetes.io/enforce": "privileged",
                "pod-security.kubernetes.io/audit": "privileged",
                "pod-security.kubernetes.io/warn": "privileged",
            },
        },
    })
}

pub fn rbac() -> Vec<Value> {
    let rights = rights::controller();
    let in_namespace = json!({ "name": OPERATOR, "namespace": NAMESPACE });
    let mut objects = vec![json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": in_namespace })];
    for (kind, metadata, rules) in
        [("Role", in_namespace, rights.namespace), ("ClusterRole", json!({ "name": OPERATOR }), rights.cluster)]
    {
        let api_version = format!("{RBAC}/v1");
        objects.push(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules }));
        objects.push(json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": { "apiGroup": RBAC, "kind": kind, "name": OPERATOR },
            "subjects": [{ "kind": "ServiceAccount", "name": OPERATOR, "namespace": NAMESPACE }],
        }));
    }
    objects
}

/// Lets OpenShift's own Prometheus find the metrics endpoints.
pub fn openshift_monitoring() -> Vec<Value> {
    let name = "local-storage-metrics";
    let (api_version, metadata) = (format!("{RBAC}/v1"), json!({ "name": name, "namespace": NAMESPACE }));
    let rule =
        json!({ "apiGroups": [""], "resources": ["endpoints", "pods", "services"], "verbs": ["get", "list", "watch"] });
    vec![
        json!({ "apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [rule] }),
        json!({
            "apiVersion": api_version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": { "apiGroup": RBAC, "kind": "Role", "name": name },
            "subjects": [{ "kind": "ServiceAccount", "name": "prometheus-k8s", "namespace": "openshift-monitoring" }],
        }),
    ]
}

pub fn deployment() -> Value {
    let from_pod = |name: &str, path: &str| json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": path } } });
    let probe = |path: &str, period: u32| json!({ "httpGet": { "path": path, "port": "health" }, "periodSeconds": period, "timeoutSeconds": 5 });
    let container = json!({
        "name": OPERATOR,
        "image": IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": [OPERATOR],
        "args": ["--leader-elect"],
        "env": [from_pod("WATCH_NAMESPACE", "metadata.namespace"), from_pod("POD_NAME", "metadata.name")],
        "ports": [{ "name": "metrics", "containerPort": 8080 }, { "name": "health", "containerPort": 8081 }],
        "readinessProbe": probe("/readyz", 2),
        "livenessProbe": probe("/healthz", 30),
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": OPERATOR, "namespace": NAMESPACE },
        "spec": {
            "replicas": 1,
            "selector": { "matchLabels": { "name": OPERATOR } },
            "template": {
                "metadata": { "labels": { "name": OPERATOR } },
                "spec": {
                    "serviceAccountName": OPERATOR,
                    "nodeSelector": { "kubernetes.io/os": "linux" },
                    // No runAsUser: OpenShift assigns one, and elsewhere the image's is used.
                    "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
                    "containers": [container],
                },
            },
        },
    })
}
