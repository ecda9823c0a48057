//! A directory as 9c234a4 left it. Each shape here was copied from what that release wrote; never change one.

use super::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn a_directory_of_the_first_release_keeps_its_data_and_is_deleted_on_release() {
    const FILESYSTEM: &str = "b01f0e71-a1d4-4ab8-87f0-3ecce720dd3f";
    let s = begin("first-release");
    let (base, name) = (base(&s, "base"), s.named("old"));
    let directory = format!("{base}/{name}_{}_data", s.name());
    let remembered = format!("{RECORDS}/directories/filesystems.v1");
    s.on(NODE1, &format!("mkdir -p {directory} {remembered}; echo rows >{directory}/file; echo {FILESYSTEM} >{base}/.local-storage-id"));
    s.on(NODE1, &format!("echo '{}' >{remembered}/{name}.json", json!([base, FILESYSTEM])));
    create_class(&s, "a", json!({}));
    let on_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE1]});
    let volume = json!({
        "metadata": {
            "name": name,
            "annotations": {
                "local.path.provisioner/selected-node": NODE1,
                SERVED_BY: NODE1,
                "pv.kubernetes.io/provisioned-by": PROVISIONER,
            },
            "labels": {SERVED_BY: NODE1},
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "hostPath": {"path": directory, "type": "DirectoryOrCreate"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": s.named("a"),
            "volumeMode": "Filesystem",
        },
    });
    let volume = s.bind("data", &s.create(PV, volume));
    let seal = json!({"base": base, "filesystem": FILESYSTEM, "uid": volume.uid()}).to_string();
    s.patch(PV, &name, json!({"metadata": {"annotations": {SEAL: seal}}}));

    configure(&s, &on_all_nodes(&base), json!({}));
    claim_on(&s, NODE1, "new", "a", json!({}));
    assert!(await_volume(&s, "new").annotation(SEAL).contains(FILESYSTEM));
    let now = s.await_object(PV, &name, "to be protected", |now| now["metadata"]["finalizers"].items().len() == 2);
    assert_eq!(
        (now.uid(), now.annotation(SEAL).contains(FILESYSTEM), now.annotation(PROBLEM)),
        (volume.uid(), true, "")
    );
    assert_eq!(s.on(NODE1, &format!("cat {directory}/file")), "rows");

    delete_volume(&s, &volume);
    s.on(NODE1, &format!("test ! -e {directory}"));
}
