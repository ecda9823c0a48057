//! What a pool's settings, a tenant, a damaged repository and a lost node do to backups.

use super::*;

const SUM: &str = "dd if=/dev/data bs=1M count=64 | md5sum";

#[test]
#[ignore = "needs the test bed: make test"]
fn mistakes_show_at_once_and_only_a_whole_backup_of_its_own_namespace_becomes_a_volume() {
    let s = Scenario::exclusive("backup-volumes");
    let s3 = S3::start(&s);
    let backup = merged(s.backup_settings(&s3), json!({"schedule": "at two"}));
    let s = begin_in_directories(s, json!({"backup": backup}));
    let set = |changes: Value| drop(s.patch(POOL, s.name(), json!({"spec": {"backup": changes}})));
    assert!(s.await_backups("InvalidBackupSettings").contains("five cron fields"));
    set(json!({"schedule": null}));
    s.await_backups("RepositoryReady");

    let volume = start_on(&s, NODE1, "block", raw("64Mi"));
    s.exec("block", "dd if=/dev/urandom of=/dev/data bs=1M count=40 conv=fsync");
    let first = s.back_up("first", "block");
    let packs = s3.list("packs");
    let sum = s.exec("block", &format!("dd if=/dev/urandom of=/dev/data bs=1M seek=20 count=1 conv=fsync; {SUM}"));
    let second = s.back_up("second", "block");
    let uploaded = [&first, &second].map(|status| status["uploadedBytes"].as_u64().unwrap() / MIB);
    assert!(uploaded[0] == 40 && uploaded[1] < 20, "{uploaded:?}");
    assert!(await_plugin(&s, &["volumes"], "BACKUP").contains(" ago"));

    packs.iter().for_each(|pack| s3.flip_bits(pack));
    claim_on(&s, NODE2, "restored", restore_of("second", raw("96Mi")));
    s.await_event("restored", "ProvisioningFailed", "the backup is damaged");
    assert_eq!(s.get(CLAIM, "restored").phase(), "Pending");
    packs.iter().for_each(|pack| s3.flip_bits(pack));
    await_volume(&s, "restored");
    s.start_pod("restored");
    assert_eq!(s.exec("restored", SUM), sum);
    assert_eq!(s.exec("restored", "blockdev --getsize64 /dev/data").trim(), (96 * MIB).to_string());
    s.release("restored");

    assert_another_namespace_gets_nothing(&s, &second);
    let refusal =
        api_of_agent(&s, NODE2).try_patch_status(BACKUP, "second", json!({"snapshotId": "other"})).unwrap_err();
    assert!(format!("{refusal:?}").contains("may write only"), "{refusal:?}");

    s.change_backup_secret(json!({"RESTIC_PASSWORD": "another password"}));
    s.await_on(NODE1, "grep -qs another /var/lib/kubelet/pods/*/volumes/*secret/*/RESTIC_PASSWORD");
    set(json!({"keep": {"last": 1}}));
    s.await_backups("WrongRepositoryPassword");
    assert!(s.plugin(&["status"], "").unwrap().contains("RESTIC_PASSWORD does not open"));
    assert_eq!(s3.list("keys").len(), 1);
    s.change_backup_secret(S3::keys());
    s.await_gone(BACKUP, "first");
    assert_eq!(s3.list("snapshots"), [second["snapshotId"].text()]);
    assert_eq!(s3.list("locks"), [""; 0]);

    s.plugin(&["backups", "remove", &second["snapshotId"].text()[..8], "--yes"], "").unwrap();
    assert!(s3.list("snapshots").is_empty() && s.list(BACKUP, "").is_empty());
    assert_eq!(images(&s, NODE1).len(), 1, "only {}", id(&volume));
}

/// Even with the right to write a backup's status, which no tenant has.
fn assert_another_namespace_gets_nothing(s: &Scenario, status: &Value) {
    let other = s.named("other");
    s.create(NAMESPACE, json!({"metadata": {"name": other}}));
    s.create(
        BACKUP.within(&other),
        json!({"metadata": {"name": "b"}, "spec": {"claimName": "block", "imported": true}}),
    );
    s.patch_status(BACKUP.within(&other), "b", status.clone());
    let metadata = json!({"name": "foreign", "annotations": {SELECTED_NODE: NODE2}});
    s.create(
        CLAIM.within(&other),
        json!({"metadata": metadata, "spec": claim_spec(s.name(), restore_of("b", raw("64Mi")))}),
    );
    s.await_event("foreign", "ProvisioningFailed", "it is not of this namespace");
    s.remove(CLAIM.within(&other), "foreign");
    s.remove(BACKUP.within(&other), "b");
    await_images(s, NODE2, 0);
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_schedule_backs_claims_up_and_one_command_restores_those_of_a_lost_node() {
    let s = Scenario::exclusive("backup-lost-node");
    let s3 = S3::start(&s);
    let in_missing_bucket = s3.repository().replace("/backups/", "/missing/");
    let backup = merged(s.backup_settings(&s3), json!({"repository": in_missing_bucket}));
    let s = begin_in_directories(s, json!({"backup": backup}));
    claim_on(&s, NODE2, "scratch", raw("8Mi"));
    s.patch(CLAIM, "scratch", json!({"metadata": {"labels": {"local.storage.openshift.io/backup": "false"}}}));
    create_attributes_class(&s, "slow", json!({"iops": "5000"}));
    let old =
        start_on(&s, NODE2, "files", merged(sized("64Mi"), json!({"volumeAttributesClassName": s.named("slow")})));
    s.patch(CLAIM, "files", json!({"metadata": {"annotations": {"example.com/team": "shop"}}}));
    s.exec("files", "echo precious >/data/file");
    s.patch(POOL, s.name(), json!({"spec": {"backup": {"schedule": "* * * * *"}}}));
    s.remove(POD, "files");
    let scheduled = s.await_list(BACKUP, "", "a scheduled backup", |backups| !backups.is_empty());
    s.patch(POOL, s.name(), json!({"spec": {"backup": {"schedule": null}}}));
    s.await_backup(scheduled[0].name());
    assert!(s.list(BACKUP, "").iter().all(|backup| backup["spec"]["claimName"] == "files"));

    let restore = || s.plugin(&["backups", "restore", "--node", NODE2, "--yes"], "").unwrap_err();
    assert!(restore().contains("may come back"));
    s.lose_node(NODE2);
    s.await_object(POOL, s.name(), "to use another node", |pool| pool["status"]["backup"]["node"] == NODE1);
    let said = restore();
    assert!(said.contains("Created 1 claim") && said.contains(&format!("no backup: {}/scratch", s.name())), "{said}");
    s.start_pod("files");
    assert_eq!(s.exec("files", "cat /data/file").trim(), "precious");
    let restored = s.get(CLAIM, "files");
    assert_eq!(restored["metadata"]["annotations"]["example.com/team"], "shop");
    assert_eq!(restored["spec"]["volumeAttributesClassName"], s.named("slow"));

    s.node(NODE2).power_on().unwrap();
    s.await_pool_agent(NODE2);
    await_plugin(&s, &["volumes", NODE2], old.name());
    assert_eq!(s.get(PV, old.name())["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(images(&s, NODE2).len(), 2);
}
