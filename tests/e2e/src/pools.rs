//! Pools, and the filesystems that they are on.

use serde_json::{Value, json};

use crate::{
    DAEMON_SET, Disk, Fields, NODE1, NODE2, OPERATOR_POD, POOL, POOL_REPORT, Plugged, Scenario, VM, Vm, merged,
};

/// The DaemonSet.
pub const POOL_AGENTS: &str = "pool-agent";

impl Scenario {
    /// A path on the nodes, in a directory that goes when the scenario ends.
    pub fn pool_path(&self, name: &str) -> String {
        format!("/var/mnt/{}-pool/{name}", self.name())
    }

    /// Mounts a new disk at [`Scenario::pool_path`]. `fs_type` is `ext4` or `xfs`.
    #[track_caller]
    pub fn mount_for_pool(&self, node: &str, name: &str, size: u64, fs_type: &str) -> Plugged {
        let disk = self.plug(node, Disk { size, ..self.disk(&format!("{node}-{name}")) });
        let (device, path) = (disk.device_path(), self.pool_path(name));
        let flags = if fs_type == "xfs" { "-f" } else { "-F -m 0" };
        self.await_on(node, &format!("mkfs.{fs_type} -q {flags} {device}"));
        self.await_on(node, &format!("mkdir -p {path}; mount {device} {path}"));
        disk
    }

    /// Applies the scenario's pool, on all that [`Scenario::mount_for_pool`] mounts. `changes` are merged into the spec.
    #[track_caller]
    pub fn apply_pool(&self, changes: Value) -> Value {
        self.apply(POOL, self.pool_manifest(self.name(), changes))
    }

    pub fn pool_manifest(&self, name: &str, changes: Value) -> Value {
        let spec = merged(json!({"storageClassName": name, "directories": {"paths": [self.pool_path("*")]}}), changes);
        json!({"apiVersion": POOL.api_version, "kind": POOL.name, "metadata": {"name": name}, "spec": spec})
    }

    /// Plugs a blank disk into the virtual node, for [`Scenario::apply_disk_pool`] to select. Returns its path.
    #[track_caller]
    pub fn plug_into_vm(&self, name: &str, size: u64) -> String {
        self.vm().plug(&self.named(name), size).expect("plugging a disk");
        self.await_on(VM, &format!("ls /dev/disk/by-id/scsi-*{}", self.named(name)))
    }

    /// Applies the scenario's pool, on the scenario's disks. `changes` are merged into the spec.
    #[track_caller]
    pub fn apply_disk_pool(&self, changes: Value) -> Value {
        let filter = json!({"deviceTypes": ["disk", "loop"], "models": [Vm::model_for(self.name())]});
        let mut spec = merged(json!({"disks": {"deviceInclusionSpec": filter}}), changes);
        spec["directories"] = Value::Null;
        self.apply_pool(spec)
    }

    /// Waits for the node's pool agent to be ready, and returns its pod.
    #[track_caller]
    pub fn await_pool_agent(&self, node: &str) -> Value {
        let is_it = |pod: &Value| pod["spec"]["nodeName"] == node && pod.is_ready();
        let pods =
            self.await_list(OPERATOR_POD, &format!("app={POOL_AGENTS}"), "an agent", |pods| pods.iter().any(is_it));
        pods.into_iter().find(is_it).unwrap_or_default()
    }

    /// Waits until the controller has removed what the last pool left.
    #[track_caller]
    pub fn await_no_pool_agents(&self) {
        self.await_gone(DAEMON_SET, POOL_AGENTS);
        self.await_none(OPERATOR_POD, &format!("app={POOL_AGENTS}"));
        self.await_none(POOL_REPORT, "");
    }

    pub(crate) fn remove_pool_paths(&self) {
        let paths = self.pool_path("");
        for node in [NODE1, NODE2] {
            let unmount = format!("for path in {paths}*; do ! mountpoint -q $path || umount $path; done");
            self.await_on(node, &format!("{unmount}; rm -rf {paths}"));
        }
    }
}
