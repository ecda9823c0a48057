//! Claims and pods, in the scenario's namespace.

use serde_json::{Value, json};

use crate::operator::is_ready;
use crate::{BUSYBOX, CLAIM, Fields, POD, PV, SERVICE_ACCOUNT, Scenario, merged};

/// A script for a container that only has to be there. As PID 1, a bare `sleep` would ignore SIGTERM.
pub const UNTIL_TERMINATED: &str = "trap exit TERM; sleep inf & wait";

impl Scenario {
    /// Makes a claim on the scenario's class, with `changes` to its spec. It binds when a pod uses it.
    #[track_caller]
    pub fn claim(&self, name: &str, changes: Value) -> Value {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": self.name(),
            "resources": {"requests": {"storage": "1Mi"}},
        });
        self.create(CLAIM, json!({"metadata": {"name": name}, "spec": merged(spec, changes)}))
    }

    /// Binds a new claim to this very PV, with no pod, and returns the bound PV.
    #[track_caller]
    pub fn bind(&self, claim: &str, volume: &Value) -> Value {
        let (class, mode) = (&volume["spec"]["storageClassName"], &volume["spec"]["volumeMode"]);
        self.claim(claim, json!({"volumeName": volume.name(), "storageClassName": class, "volumeMode": mode}));
        self.await_object(CLAIM, claim, "to bind", |claim| claim.phase() == "Bound");
        self.await_object(PV, volume.name(), "to bind", |volume| volume.phase() == "Bound")
    }

    /// Makes a pod named after the claim, and does not wait. It has the volume at `/data`, or raw at `/dev/data`.
    #[track_caller]
    pub fn create_pod(&self, claim: &str) -> Value {
        let attachment = match self.get(CLAIM, claim)["spec"]["volumeMode"].text() {
            "Block" => json!({"volumeDevices": [{"name": "data", "devicePath": "/dev/data"}]}),
            _ => json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}),
        };
        let idle = json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", UNTIL_TERMINATED]});
        let spec = json!({
            "containers": [merged(idle, attachment)],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 1,
        });
        self.await_object(SERVICE_ACCOUNT.within(self.name()), "default", "to exist", |_| true);
        self.create(POD, json!({"metadata": {"name": claim}, "spec": spec}))
    }

    /// [`Scenario::create_pod`], and waits until it runs.
    #[track_caller]
    pub fn start_pod(&self, claim: &str) -> Value {
        self.create_pod(claim);
        self.await_object(POD, claim, "to run", is_ready)
    }

    /// Runs a shell script in a pod, and returns its output.
    #[track_caller]
    pub fn exec(&self, pod: &str, script: &str) -> String {
        self.kubectl(&["--namespace", self.name(), "exec", pod, "--", "sh", "-ec", script])
    }

    /// Deletes a claim and its pod, if any, and waits until both are gone.
    #[track_caller]
    pub fn release(&self, claim: &str) {
        self.remove(POD, claim);
        self.remove(CLAIM, claim);
    }
}
