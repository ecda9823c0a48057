//! A volume or a pool that is full is named, and the manual's runbook fixes it.

use super::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn a_full_volume_grows_and_a_full_pool_gets_room_from_a_deleted_claim() {
    let s = begin(Scenario::shared("pool-runbook"), json!({"undoWindow": "1h", "nodeSelector": on_node(NODE1)}));
    let runbook = |block, variables: &[(&str, &str)]| s.run_runbook("A full pool", block, variables);
    let volume = start_on(&s, NODE1, "data", sized("300Mi"));
    s.exec("data", "! dd if=/dev/zero of=/data/rows bs=1M");
    await_plugin(&s, &["status"], &format!("! Claim {}/data: VolumeFull", s.name()));
    runbook(1, &[("CLAIM", "data"), ("SIZE", "1200Mi")]);
    s.await_object(CLAIM, "data", "to grow", |claim| claim["status"]["capacity"]["storage"] == "1200Mi");

    s.release("data");
    s.await_undo_window(&volume);
    let pod = json!({"containers": [idle_container(json!({}))]});
    s.create_stateful_set("db", 1, pod, claim_spec(s.name(), sized("1Gi")));
    await_degraded(&s, "has a free volume or room for these claims");
    assert!(runbook(2, &[]).contains(volume.name()));
    runbook(3, &[("NODE", NODE1), ("PV", volume.name())]);
    s.await_object(POD, "db-0", "to run", Value::is_ready);

    s.patch(POOL, s.name(), json!({"spec": {"undoWindow": null}}));
    let has_none = |volume: &Value| volume.annotation("local.storage.openshift.io/undo-window").is_empty();
    s.await_object(PV, await_volume(&s, "data-db-0").name(), "to follow its pool", has_none);
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_path_that_has_to_be_a_mount_point_is_used_only_once_it_is() {
    let s = Scenario::shared("pool-required");
    let directories = json!({"paths": [s.pool_path("a")], "requireMountPoint": true});
    s.apply_pool(json!({"nodeSelector": on_node(NODE1), "directories": directories}));
    await_degraded(&s, "PathNotMounted");
    s.mount_for_pool(NODE1, "a", GIB, "ext4");
    await_healthy(&s);
}
