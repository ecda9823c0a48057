//! The operator's own pods.

use serde_json::{Value, json};

use crate::{
    CLASS, DAEMON_SET, DEPLOYMENT, Fields, NODE, NODE1, NODE2, OPERATOR_POD, POD, SET, Scenario, eventually, merged,
};

pub const OPERATOR_NAMESPACE: &str = "openshift-local-storage";
/// The Deployment.
pub const OPERATOR: &str = "local-storage-operator";
/// The DaemonSet.
pub const AGENTS: &str = "diskmaker-manager";
/// A set that takes nothing, on every node. It keeps the agents from stopping, or from being rolled out anew, as
/// scenarios come and go.
pub const STANDING_SET: &str = "standing";
pub const LEADER_LEASE: &str = "98d5776d.storage.openshift.io";

fn set_of_nothing(name: &str) -> Value {
    let filter = json!({"deviceTypes": ["loop"], "models": ["no such model"]});
    json!({"metadata": {"name": name}, "spec": {"storageClassName": name, "deviceInclusionSpec": filter}})
}

impl Scenario {
    /// Waits out whatever an earlier scenario set going: a node on its way back, or a rollout.
    pub(crate) fn await_steady_cluster(&self) {
        // The benchmark also runs against local-path-provisioner alone.
        if self.find(DEPLOYMENT, OPERATOR).is_none() {
            return;
        }
        self.apply(SET, set_of_nothing(STANDING_SET));
        for node in [NODE1, NODE2] {
            self.await_object(NODE, node, "to take pods", |node| node.is_ready() && node["spec"]["taints"].is_null());
        }
        // The controller writes the DaemonSet before it writes this status.
        self.await_available(SET, STANDING_SET);
        self.await_agents();
    }

    /// Returns once every node that is up has looked at its disks and volumes again. Call it before asserting that
    /// something has not happened.
    #[track_caller]
    pub fn await_next_pass(&self) {
        let name = self.named("pass");
        let count = self.find(SET, &name).and_then(|set| set["spec"]["maxDeviceCount"].as_u64()).unwrap_or_default();
        self.apply(SET, merged(set_of_nothing(&name), json!({"spec": {"maxDeviceCount": count + 1}})));
        self.await_available(SET, &name);
    }

    /// Leaves the agents to this scenario's resources alone.
    #[track_caller]
    pub fn remove_standing_set(&self) {
        self.assert_exclusive();
        self.remove(SET, STANDING_SET);
        self.await_gone(CLASS, STANDING_SET);
    }

    /// Waits until the cluster has no agents. The scenario must have no resource that calls for them.
    #[track_caller]
    pub fn retire_agents(&self) {
        self.remove_standing_set();
        self.await_gone(DAEMON_SET, AGENTS);
        self.await_none(OPERATOR_POD, &format!("app={AGENTS}"));
    }

    /// Waits until the agents' DaemonSet has rolled out, and returns its pods.
    #[track_caller]
    pub fn await_agents(&self) -> Vec<Value> {
        self.await_agents_in(OPERATOR_NAMESPACE, |_| true)
    }

    /// Waits until a namespace's agents have rolled out with a pod spec that `holds`, and returns their pods.
    #[track_caller]
    pub fn await_agents_in(&self, namespace: &str, holds: impl Fn(&Value) -> bool) -> Vec<Value> {
        eventually("the agents to roll out", || {
            let set = self.try_get(DAEMON_SET.within(namespace), AGENTS)?.ok_or("there is no DaemonSet")?;
            let pods = self.try_list(POD.within(namespace), &format!("app={AGENTS}"))?;
            let counts = ["desiredNumberScheduled", "updatedNumberScheduled", "numberReady"];
            let is_done = set.is_current()
                && counts.iter().all(|count| set["status"][count] == pods.len())
                && pods.iter().all(Value::is_ready);
            if is_done && holds(&set["spec"]["template"]["spec"]) { Ok(pods) } else { Err(format!("{set:#}")) }
        })
    }

    /// Deletes the agents' pods, and waits for new ones.
    #[track_caller]
    pub fn restart_agents(&self) {
        self.assert_exclusive();
        let old = self.await_agents();
        old.iter().for_each(|pod| self.delete(OPERATOR_POD, pod.name()));
        old.iter().for_each(|pod| self.await_gone(OPERATOR_POD, pod.name()));
        self.await_agents();
    }

    /// Waits until the operator has this many pods, all ready, and returns them.
    #[track_caller]
    pub fn await_operator(&self, replicas: usize) -> Vec<Value> {
        self.await_list(OPERATOR_POD, &format!("name={OPERATOR}"), "the operator's pods", |pods| {
            pods.len() == replicas && pods.iter().all(Value::is_ready)
        })
    }

    /// 0 stops the operator. It has one replica again when the scenario ends.
    #[track_caller]
    pub fn scale_operator(&self, replicas: usize) -> Vec<Value> {
        self.assert_exclusive();
        let scale = |s: &Scenario, replicas| {
            s.patch(DEPLOYMENT, OPERATOR, json!({"spec": {"replicas": replicas}}));
            s.await_operator(replicas)
        };
        self.defer(move |s| drop(scale(s, 1)));
        scale(self, replicas)
    }

    /// Restarts the operator with this variable, and without it when the scenario ends.
    #[track_caller]
    pub fn set_operator_variable(&self, name: &'static str, value: &str) {
        self.assert_exclusive();
        let set = |s: &Scenario, change: &str| {
            let operator = format!("deployment/{OPERATOR}");
            s.kubectl(&["--namespace", OPERATOR_NAMESPACE, "set", "env", &operator, change]);
            s.kubectl(&["--namespace", OPERATOR_NAMESPACE, "rollout", "status", &operator]);
            s.await_operator(1);
        };
        self.defer(move |s| set(s, &format!("{name}-")));
        set(self, &format!("{name}={value}"));
    }

    /// Puts back whatever of `deploy/` was changed or deleted.
    #[track_caller]
    pub fn reinstall(&self) {
        self.assert_exclusive();
        let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/../install");
        self.kubectl(&["apply", "--server-side", "--force-conflicts", "--kustomize", deploy]);
    }
}
