//! One more operator, in a namespace of its own, for scenarios about the ways to install it.
//!
//! Those run alone: its agents know nothing of other scenarios' disks, and would open them exclusively to probe them.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    CLAIM, DEPLOYMENT, DISCOVERY, Fields, Kind, LOCAL_VOLUME, NAMESPACE, POD, POOL, Run, SET, Scenario, Scope, merged,
};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/helm/local-storage-operator");

impl Scenario {
    /// Makes a namespace that is deleted when the scenario ends. None of its pods lives on into the next.
    #[track_caller]
    pub fn another_namespace(&self, suffix: &str) -> String {
        self.assert_exclusive();
        let name = self.named(suffix);
        self.create(NAMESPACE, json!({"metadata": {"name": name}}));
        let doomed = name.clone();
        self.defer(move |s| {
            s.delete(NAMESPACE, &doomed);
            // The namespace controller would begin only five seconds later.
            s.delete_all(DEPLOYMENT.within(&doomed));
            s.await_none(POD.within(&doomed), "");
        });
        name
    }

    /// Host directories that no other operator uses: for links, and for records.
    pub fn host_directories(&self) -> (String, String) {
        (format!("/var/mnt/{}", self.name()), format!("/var/lib/{}", self.name()))
    }

    pub fn helm(&self, namespace: &str) -> Command {
        let mut helm = self.cluster.control().network_command("helm").expect("the control host");
        helm.args(["--namespace", namespace]).env("XDG_CACHE_HOME", self.cluster.dir().join("cache"));
        helm
    }

    /// Installs the chart in a new namespace, which it returns, and removes it all when the scenario ends.
    #[track_caller]
    pub fn install_chart(&self, values: Value, flags: &[&str]) -> String {
        let namespace = self.another_namespace("operator");
        self.upgrade_chart(&namespace, values, flags);
        let released = namespace.clone();
        self.defer(move |s| {
            s.wind_down(&released);
            s.helm(&released).args(["uninstall", "lso"]).run().expect("helm uninstall");
        });
        namespace
    }

    /// Unless `values` say otherwise, the release has its own records, and leaves the CRDs to the first operator.
    #[track_caller]
    pub fn upgrade_chart(&self, namespace: &str, values: Value, flags: &[&str]) {
        let apart = json!({"stateDir": self.host_directories().1, "crds": {"install": false}});
        let file = self.cluster.dir().join(self.named("values.json"));
        std::fs::write(&file, merged(apart, values).to_string()).expect("writing values");
        let mut helm = self.helm(namespace);
        helm.args(["upgrade", "--install", "--wait", "lso", CHART]).args(flags).arg("--values").arg(file);
        helm.run().expect("helm upgrade");
    }

    /// Removes the scenario's workloads and a namespace's resources, and waits until its operator has cleared up.
    #[track_caller]
    pub fn wind_down(&self, namespace: &str) {
        for kind in [
            POD,
            CLAIM,
            SET.within(namespace),
            LOCAL_VOLUME.within(namespace),
            POOL.within(namespace),
            DISCOVERY.within(namespace),
        ] {
            self.list(kind, "").iter().for_each(|object| self.remove(kind, object.name()));
        }
        self.await_volumes(0);
        let roles = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", Scope::Cluster);
        let rendered = format!("local.storage.openshift.io/owner-namespace={namespace}");
        self.await_none(roles, &rendered);
    }
}
