//! An encrypted pool, from a missing Secret to a changed passphrase.

use super::*;

const PASSPHRASES: [&str; 2] = ["correct horse", "battery staple"];

fn set_secret(s: &Scenario, keys: Value) {
    s.remove(SECRET, s.name());
    s.create(SECRET, json!({"metadata": {"name": s.name()}, "stringData": keys}));
}

#[test]
fn volumes_are_encrypted_grow_are_cloned_and_outlast_a_passphrase_that_changes_while_the_node_is_off() {
    let s = Scenario::exclusive("encrypted");
    s.defer(|s| s.remove(SECRET, s.name()));
    let disk = s.plug_into_vm("a", DISK_SIZE);
    apply_pool(&s, json!({"encryption": {"secretName": s.name()}, "fsType": "ext4"}));
    await_degraded(&s, "PassphraseMissing");
    set_secret(&s, json!({"passphrase": PASSPHRASES[0]}));
    s.await_available(POOL, s.name());

    let source = start_on(&s, VM, "source", sized("32Mi"));
    s.exec("source", "echo confidential >/data/file");
    start_on(&s, VM, "clone", copy_of("source", sized("32Mi")));
    s.patch(CLAIM, "clone", json!({"spec": sized("64Mi")}));
    eventually("the clone to grow", || (mebibytes(&s, "clone") > 48).then_some(()).ok_or_else(String::new));
    s.on(VM, &format!("sync; ! dd if={disk} bs=1M count=256 iflag=direct | grep -q confidential"));
    delete_volume(&s, &source);

    // As in docs/encryption.md.
    let column = format!(r#"custom-columns=A:.status.pools[?(@.name=="{}")].paths[*].passphraseChanged"#, s.name());
    let changed = || s.kubectl(&["-n", OPERATOR_NAMESPACE, "get", "lvpoolnode", VM, "--no-headers", "-o", &column]);
    let before = changed();
    cut_power(&s, &["clone"], || {
        set_secret(&s, json!({"passphrase": PASSPHRASES[1], "previousPassphrase": PASSPHRASES[0]}));
    });
    assert_eq!(s.exec("clone", "cat /data/file"), "confidential");
    eventually("the report to show the change", || {
        (changed() > before && changed().ends_with('Z')).then_some(()).ok_or_else(String::new)
    });

    set_secret(&s, json!({"passphrase": PASSPHRASES[0]}));
    await_degraded(&s, "WrongPassphrase");
    s.exec("clone", "date >/data/more; sync /data/more");
    set_secret(&s, json!({"passphrase": PASSPHRASES[1]}));
    await_healthy(&s);

    let directory = tempfile::tempdir().unwrap();
    let archive = directory.path().join("all.tar.gz").display().to_string();
    s.plugin(&["gather", &archive], "").unwrap();
    let gathered = std::process::Command::new("tar").args(["-xOf", &archive]).run().unwrap();
    assert!(gathered.contains("the key is wrapped"), "it has the agent's log");
    assert!(!PASSPHRASES.iter().any(|passphrase| gathered.contains(passphrase)));
}
