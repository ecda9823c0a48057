//! How a node runs pods.

use serde_json::{Value, json};

use crate::BUSYBOX;

pub fn pod_network(subnet: &str) -> Value {
    let ipam = json!({"type": "host-local", "subnet": subnet, "dataDir": "/run/cni"});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": ipam});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
}

pub fn containerd(cni_plugins: &str, cni_settings: &str) -> String {
    format!(
        r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = {cni_plugins:?}, conf_dir = {cni_settings:?} }}
"#
    )
}

/// It evicts pods while its filesystem has fewer bytes free than this.
pub fn kubelet(free_bytes: u64) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        // The machine's memory and disk are not this kubelet's to manage.
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi", "nodefs.available": free_bytes.max(1).to_string()},
        "evictionPressureTransitionPeriod": "1s",
        "failSwapOn": false,
        // With it, kubelet 1.34 can panic when a pod that has just started is deleted by force.
        "featureGates": {"InPlacePodVerticalScaling": false},
        "imageGCHighThresholdPercent": 100,
        // Without it the kubelet measures no filesystem, and so has no statistics and evicts nothing.
        "localStorageCapacityIsolation": true,
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "volumeStatsAggPeriod": "10s",
    })
}
