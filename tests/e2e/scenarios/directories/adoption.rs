//! Taking over from Rancher's provisioner, and the volumes that must not be deleted.

use super::*;

/// A PV on node2 as the original makes it, for a claim of the same name.
fn original_volume(s: &Scenario, name: &str, path: &str, claim_uid: Option<&str>) -> Value {
    let on_host =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["host2"]}]});
    s.on(NODE2, &format!("mkdir -p {path}; echo data >{path}/file"));
    let volume = json!({
        "metadata": {"name": s.named(name), "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": s.name(), "name": name, "uid": claim_uid},
            "hostPath": {"path": path, "type": "DirectoryOrCreate"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_host]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": s.named("a"),
        },
    });
    s.create(PV, volume)
}

#[test]
#[ignore = "needs the test bed: make test"]
fn the_originals_volumes_are_adopted_once_it_has_stopped_and_none_is_deleted_in_doubt() {
    let s = begin("adopt");
    let (base, elsewhere) = (base(&s, "a"), base(&s, "elsewhere"));
    s.set_operator_variable("LOCAL_PATH_CONFIG", &format!("{}/{CONFIG}", s.name()));
    let original = json!({"name": "original", "labels": {"app": "local-path-provisioner"}});
    s.create(POD, json!({"metadata": original, "spec": {"containers": [idle_container(json!({}))]}}));
    let data = json!({"config.json": on_all_nodes(&base).to_string()});
    s.create(CONFIG_MAP.within(s.name()), json!({"metadata": {"name": CONFIG}, "data": data}));
    create_class(&s, "a", json!({}));

    let usual = |name: &str| format!("{base}/{}_{}_{name}", s.named(name), s.name());
    let bound = |name: &str, path: &str| s.bind(name, &original_volume(&s, name, path, None));
    let [plain, mounted, outer] = ["plain", "mounted", "outer"].map(|name| bound(name, &usual(name)));
    let inner = bound("inner", &format!("{}/{}", usual("outer"), s.named("inner")));
    let (outside, foreign) = (bound("outside", &elsewhere), bound("foreign", &format!("{base}/photos")));
    let restored = original_volume(&s, "restored", &usual("restored"), Some("uid-before-the-restore"));
    claim_on(&s, NODE2, "new", "a", json!({}));
    s.await_event(CONFIG, "OriginalProvisionerRunning", &format!("{}/original", s.name()));
    agent_on(&s, NODE2);
    assert_eq!((s.get(CLAIM, "new").phase(), s.get(PV, plain.name()).annotation(SEAL)), ("Pending", ""));

    s.remove(POD, "original");
    for claim in ["new", "plain", "mounted", "outer", "inner"] {
        await_volume(&s, claim);
    }
    s.on(NODE2, &format!("ln -s {elsewhere} {}/link", path(&plain)));
    delete_volume(&s, &plain);
    s.on(NODE2, &format!("test ! -e {}", path(&plain)));

    let mount_point = format!("{}/disk", path(&mounted));
    mount(&s, NODE2, &mount_point, "1M");
    s.on(NODE2, &format!("echo data >{mount_point}/file"));
    await_problem(&s, &foreign, "ForeignDirectory");
    ["mounted", "outer", "outside", "foreign"].iter().for_each(|claim| s.release(claim));
    for (volume, cause) in
        [(&mounted, "mounted"), (&outer, "DirectoryOverlap"), (&outside, "OutsideBases"), (&foreign, "UnknownRelease")]
    {
        s.await_event(volume.name(), "VolumeFailedDelete", cause);
    }
    let hold = await_problem(&s, &restored, "UnknownRelease");
    for directory in [&mount_point, path(&inner), &elsewhere, path(&foreign), path(&restored)] {
        assert_eq!(s.on(NODE2, &format!("cat {directory}/file")), "data");
    }

    // Even the user's word does not take a volume from a claim that names it.
    s.claim("restored", json!({"volumeName": restored.name()}));
    fix(&s, &hold);
    s.await_event(restored.name(), "VolumeFailedDelete", "ClaimStillExists");
    s.await_on(NODE2, &format!("umount {mount_point}"));
    delete_volume(&s, &restored);
    s.await_gone(PV, mounted.name());
    s.on(NODE2, &format!("test ! -e {}; test ! -e {}", path(&restored), path(&mounted)));
}
