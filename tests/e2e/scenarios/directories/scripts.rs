//! A user's own scripts, crashes, and the limits of what an agent may do.

use super::*;

/// Fails for the claim `broken`, and never ends for `slow`.
const SETUP: &str = r#"set -eu
case $VOL_DIR in *_broken) echo 'the quota is used up' >&2; exit 3; esac
mkdir -m "$VOL_PERM" "$VOL_DIR"
chown "$VOL_USER" "$VOL_DIR"
echo "$VOL_MODE $VOL_SIZE_BYTES $*" >"$VOL_DIR/called"
case $VOL_DIR in *_slow) sleep inf; esac
"#;
const TEARDOWN: &str = r#"test ! -e "$VOL_DIR" || mv "$VOL_DIR" "$VOL_DIR.archived""#;

fn scripts(pod: Value) -> Value {
    let spec = merged(json!({"containers": [{"name": "aide", "image": BUSYBOX}]}), pod);
    let template = json!({"metadata": {"name": "aide"}, "spec": spec});
    json!({"setup": SETUP, "teardown": TEARDOWN, "helperPod.yaml": template.to_string()})
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_users_scripts_run_in_a_guarded_pod_and_a_crash_leaves_no_orphan() {
    let s = begin("scripts");
    let base = base(&s, "a");
    configure(&s, &on_all_nodes(&base), scripts(json!({"hostPID": true})));
    s.await_event(CONFIG, "InvalidConfig", "hostPID is not allowed");
    configure(&s, &on_all_nodes(&base), scripts(json!({})));
    create_class(&s, "typo", json!({"parameters": {"userPattern": "{{ len }}"}}));
    create_class(&s, "a", json!({"parameters": {"userPattern": "{{ .PVC.Labels.user }}", "permPattern": "0750"}}));

    let [.., slow] = [("typo", "typo"), ("own", "a"), ("broken", "a"), ("slow", "a")]
        .map(|(name, class)| claim_on(&s, NODE1, name, class, json!({"metadata": {"labels": {"user": "70"}}})));
    s.await_event("typo", "ProvisioningFailed", "userPattern: len has the wrong number or kind of arguments");
    s.await_event("broken", "ProvisioningFailed", "exit code 3: the quota is used up");
    s.remove(CLAIM, "broken");
    let own = await_volume(&s, "own");
    let called = format!("70 750\nFilesystem {MIB} -p {} -s {MIB} -m Filesystem -a create", path(&own));
    assert_eq!(s.on(NODE1, &format!("cd {}; stat -c '%u %a' .; cat called", path(&own))), called);

    // The agent dies in the middle of a setup, and the claim goes before another has started.
    let unfinished = format!("{base}/pvc-{}_{}_slow", slow.uid(), s.name());
    s.await_on(NODE1, &format!("test -e {unfinished}/called"));
    let agent = agent_on(&s, NODE1);
    s.delete(OPERATOR_POD, agent.name());
    s.remove(CLAIM, "slow");
    delete_volume(&s, &own);
    s.await_on(NODE1, &format!("test -e {unfinished}.archived/called -a -e {}.archived/called", path(&own)));
    s.await_none(OPERATOR_POD, SERVED_BY);

    assert_confined(&s, &agent_on(&s, NODE1));
}

/// With the token of node1's agent, while it has the most rights that it ever has.
fn assert_confined(s: &Scenario, agent: &Value) {
    let binding = ["--bound-object-kind=Pod", "--bound-object-name", agent.name()];
    let token = s.kubectl(
        &[&["--namespace", OPERATOR_NAMESPACE, "create", "token", "local-storage-directories"], &binding[..]].concat(),
    );
    let as_agent = s.api_with_token(&token);
    let volume = |node: &str| {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1"},
            "hostPath": {"path": base(s, "a")},
        });
        json!({"metadata": {"name": s.named(node), "annotations": {SERVED_BY: node}}, "spec": spec})
    };
    let helper = |changes: Value| {
        let containers = [idle_container(json!({}))];
        let spec = json!({"nodeName": NODE1, "automountServiceAccountToken": false, "containers": containers});
        json!({"metadata": {"name": s.name(), "labels": {SERVED_BY: NODE1}}, "spec": merged(spec, changes)})
    };
    as_agent.create(PV, volume(NODE1));
    as_agent.create(OPERATOR_POD, helper(json!({})));
    as_agent.remove(OPERATOR_POD, s.name());
    claim_on(s, NODE2, "theirs", "typo", json!({}));
    for outcome in [
        as_agent.try_create(PV, volume(NODE2)),
        as_agent.try_create(OPERATOR_POD, helper(json!({"nodeName": NODE2}))),
        as_agent.try_create(OPERATOR_POD, helper(json!({"serviceAccountName": OPERATOR}))),
        as_agent
            .try_create(OPERATOR_POD, helper(json!({"volumes": [{"name": "a", "secret": {"secretName": "none"}}]}))),
        as_agent.try_patch(CLAIM, "theirs", json!({"metadata": {"annotations": {SELECTED_NODE: null}}})),
        as_agent.try_patch(CLAIM, "typo", json!({"metadata": {"annotations": {SELECTED_NODE: null}, "labels": null}})),
    ] {
        assert!(outcome.as_ref().is_err_and(|refusal| refusal.message.contains("may")), "{outcome:?}");
    }
}
