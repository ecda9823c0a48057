//! Pools. Each scenario has its own pool, on filesystems of its own.

mod cloning;
mod expansion;
mod faults;
mod keeping;
mod placement;
mod privilege;
mod snapshots;
mod using;

use lso_tests::*;

const DRIVER: &str = "pool.local.storage.openshift.io";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROBLEM: &str = "local.storage.openshift.io/problem";

/// Gives each node a filesystem of 2 GiB, and applies the scenario's pool with `changes` to its spec.
fn begin(s: Scenario, changes: Value) -> Scenario {
    for node in [NODE1, NODE2] {
        s.mount_for_pool(node, "a", 2 * GIB, "ext4");
    }
    s.apply_pool(changes);
    s.await_available(POOL, s.name());
    s
}

fn sized(size: &str) -> Value {
    json!({"resources": {"requests": {"storage": size}}})
}

fn raw(size: &str) -> Value {
    merged(sized(size), json!({"volumeMode": "Block"}))
}

/// A claim for which the scheduler has chosen this node, so that it binds with no pod.
fn claim_on(s: &Scenario, node: &str, name: &str, changes: Value) {
    let metadata = json!({"name": name, "annotations": {SELECTED_NODE: node}});
    s.create(CLAIM, json!({"metadata": metadata, "spec": claim_spec(s.name(), changes)}));
}

/// Makes a claim and a pod of this name, and returns the PV.
fn start_on(s: &Scenario, node: &str, name: &str, changes: Value) -> Value {
    claim_on(s, node, name, changes);
    let volume = await_volume(s, name);
    s.start_pod(name);
    volume
}

fn await_volume(s: &Scenario, claim: &str) -> Value {
    let claim = s.await_object(CLAIM, claim, "to bind", |claim| claim.phase() == "Bound");
    s.get(PV, claim["spec"]["volumeName"].text())
}

fn id(volume: &Value) -> &str {
    volume["spec"]["csi"]["volumeHandle"].text()
}

fn node_of(volume: &Value) -> &str {
    volume["spec"]["csi"]["volumeAttributes"]["pool.local.storage.openshift.io/node-name"].text()
}

/// The files that the scenario's pools have on a node, from the name of their filesystem on.
fn files(s: &Scenario, node: &str) -> Vec<String> {
    let found = s.on(node, &format!("find {} -type f -printf '%P\\n'", s.pool_path("")));
    found.lines().map(str::to_owned).collect()
}

/// The file of a volume on the filesystem `a`.
fn image(s: &Scenario, volume: &Value) -> String {
    format!("{}/.local-storage-pools/{}/{}.img", s.pool_path("a"), s.name(), id(volume))
}

/// A command that prints the volume's loop device, and fails if it has none.
fn find_device(volume: &Value) -> String {
    format!("grep -ls {} /sys/block/*/loop/backing_file | cut -d/ -f4 | sed s,^,/dev/, | grep .", id(volume))
}

fn await_detached(s: &Scenario, volume: &Value) {
    s.await_on(node_of(volume), &format!("! {}", find_device(volume)));
}

/// Deletes a claim, and waits until nothing is left of its volume.
fn delete_volume(s: &Scenario, volume: &Value) {
    s.release(volume["spec"]["claimRef"]["name"].text());
    s.await_gone(PV, volume.name());
    await_erased(s, node_of(volume), id(volume));
    await_detached(s, volume);
}

fn await_erased(s: &Scenario, node: &str, id: &str) {
    s.await_on(node, &format!("! find {} -name '{id}.*' | grep .", s.pool_path("")));
}

/// The size of the filesystem that a pod sees, in MiB.
fn mebibytes(s: &Scenario, pod: &str) -> u64 {
    s.exec(pod, "df -mP /data | awk 'NR == 2 {print $2}'").trim().parse().unwrap()
}

fn await_degraded(s: &Scenario, text: &str) {
    s.await_condition(POOL, s.name(), "Degraded", |it| it["status"] == "True" && it["message"].text().contains(text));
}

fn await_healthy(s: &Scenario) {
    s.await_condition(POOL, s.name(), "Degraded", |condition| condition["status"] == "False");
}

/// Waits until the plugin's output has `text`, and returns all of it.
fn await_plugin(s: &Scenario, arguments: &[&str], text: &str) -> String {
    eventually(text, || s.plugin(arguments, "").and_then(|said| if said.contains(text) { Ok(said) } else { Err(said) }))
}
