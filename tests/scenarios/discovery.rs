//! LocalVolumeDiscovery. A cluster has one, so these scenarios run alone.

use lso_tests::*;

const NAME: &str = "auto-discover-devices";
const DISCOVERY_AGENTS: &str = "diskmaker-discovery";

fn result_name(node: &str) -> String {
    format!("discovery-result-{node}")
}

fn start(topic: &str) -> Scenario {
    let s = Scenario::exclusive(topic);
    s.defer(|s| {
        s.remove(DISCOVERY, NAME);
        s.await_gone(DAEMON_SET, DISCOVERY_AGENTS);
        s.await_list(DISCOVERY_RESULT, "", "the results to go", <[Value]>::is_empty);
    });
    s.apply(DISCOVERY, json!({"metadata": {"name": NAME}, "spec": {}}));
    assert_eq!(s.await_available(DISCOVERY, NAME).phase(), "Discovering");
    s.await_list(DISCOVERY_RESULT, "", "a result from each node", |results| results.len() == 2);
    s
}

/// Waits until the disk's entry, which is null if there is none, `holds`.
#[track_caller]
fn await_entry(s: &Scenario, disk: &Plugged, holds: impl Fn(&Value) -> bool) -> Value {
    let entry = |result: &Value| {
        let devices = result["status"]["discoveredDevices"].items();
        devices.iter().find(|device| device["path"] == disk.device_path()).cloned().unwrap_or_default()
    };
    let what = format!("to be right about {}", disk.kernel_name());
    entry(&s.await_object(DISCOVERY_RESULT, &result_name(disk.node().name()), &what, |result| holds(&entry(result))))
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_result_follows_a_plug_a_mkfs_a_claim_and_a_pull() {
    let s = start("discovery");
    let nameless = s.plug(NODE2, Disk { links: Some([].into()), model: "Other".into(), ..s.disk("nameless") });
    let disk = s.plug(NODE2, Disk { rotational: true, ..s.disk("a") });
    let entry = await_entry(&s, &disk, |entry| entry["status"]["state"] == "Available");
    let described = json!({
        "deviceID": disk.path(),
        "path": disk.device_path(),
        "model": s.name(),
        "vendor": "Testbed",
        "serial": s.named("a"),
        "fstype": "",
        "size": GIB,
        "type": "loop",
        "property": "Rotational",
    });
    assert_eq!(merged(entry, json!({"status": null, "transport": null})), described);
    await_entry(&s, &nameless, Value::is_null);
    let result = s.get(DISCOVERY_RESULT, &result_name(NODE2));
    assert_eq!((result["spec"]["nodeName"].text(), result.label("discovery-result-node")), (NODE2, NODE2));

    s.on(NODE2, &format!("mkfs.ext4 -q {}", disk.path()));
    disk.changed().unwrap();
    let entry = await_entry(&s, &disk, |entry| entry["fstype"] == "ext4");
    assert_eq!((entry["status"]["state"].text(), entry["status"]["reason"].text()), ("NotAvailable", "HasSignature"));

    let claimed = s.plug(NODE1, s.disk("b"));
    await_entry(&s, &claimed, |entry| entry["status"]["state"] == "Available");
    s.apply_set(json!({}));
    await_entry(&s, &claimed, |entry| entry["status"]["state"] == "NotAvailable");

    disk.unplug().unwrap();
    await_entry(&s, &disk, Value::is_null);
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_result_goes_when_its_node_is_deselected_or_deleted() {
    let s = start("results");
    let select = |selector: Value| s.patch(DISCOVERY, NAME, json!({"spec": {"nodeSelector": selector}}));
    select(on_node(NODE1));
    s.await_gone(DISCOVERY_RESULT, &result_name(NODE2));
    select(on_node("no-such-node"));
    s.await_object(DISCOVERY, NAME, "to fail", |discovery| discovery.phase() == "DiscoveryFailed");
    select(Value::Null);
    s.await_available(DISCOVERY, NAME);
    s.await_list(DISCOVERY_RESULT, "", "a result from each node", |results| results.len() == 2);

    s.defer(|s| {
        s.node(NODE2).power_on().unwrap();
        s.await_object(NODE, NODE2, "to be back", |node| node.condition("Ready")["status"] == "True");
        s.await_object(DAEMON_SET, AGENTS, "to cover it", |set| set["status"]["desiredNumberScheduled"] == 2);
        s.await_next_pass();
    });
    s.node(NODE2).power_off().unwrap();
    s.remove(NODE, NODE2);
    s.await_gone(DISCOVERY_RESULT, &result_name(NODE2));
    s.get(DISCOVERY_RESULT, &result_name(NODE1));
}
