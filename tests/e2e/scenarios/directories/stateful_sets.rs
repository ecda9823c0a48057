//! Real workloads, from their first claim to the loss of a node.

use super::*;

/// Starts `NAME-0` and `NAME-1`, on different nodes while both are there.
fn create_pair(s: &Scenario, name: &str, class: &str) {
    let apart = json!({
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"set": name}},
    });
    let container = idle_container(json!({
        "securityContext": {"runAsUser": 1000},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }));
    let pod = json!({"containers": [container], "topologySpreadConstraints": [apart]});
    s.create_stateful_set(name, 2, pod, claim_spec(class, json!({})));
}

/// Waits until the pod runs and is not the one with the UID `old`.
fn await_pod(s: &Scenario, name: &str, old: &str) -> Value {
    s.await_object(POD, name, "to run", |pod| pod.uid() != old && pod.is_ready())
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_stateful_set_keeps_its_data_on_two_nodes_and_the_agents_last_as_long_as_it() {
    let s = begin("stock");
    assert_eq!(s.list(DAEMON_SET, AGENT_PODS), [Value::Null; 0]);
    [NODE1, NODE2].iter().for_each(|node| drop(s.on(node, "rm -rf /opt/local-path-provisioner")));
    s.kubectl(&["apply", "--kustomize", concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/local-path")]);
    s.defer(|s| s.delete(CLASS, "local-path"));
    create_pair(&s, "db", "local-path");

    let members = ["db-0", "db-1"].map(|name| {
        let (pod, claim) = (await_pod(&s, name, ""), format!("data-{name}"));
        let (node, volume) = (pod["spec"]["nodeName"].text().to_owned(), await_volume(&s, &claim));
        let directory = format!("/opt/local-path-provisioner/pvc-{}_{}_{claim}", s.get(CLAIM, &claim).uid(), s.name());
        assert_eq!(volume["spec"]["local"], json!({"path": directory}));
        assert_eq!(volume.annotation("pv.kubernetes.io/provisioned-by"), PROVISIONER);
        assert_eq!(volume.annotation("local.path.provisioner/selected-node"), node);
        assert_eq!(s.on(&node, &format!("stat -c %a {directory} {directory}/..")), "777\n700");
        s.await_event(&claim, "Provisioning", &node);
        s.await_event(&claim, "ProvisioningSucceeded", &directory);

        s.exec(name, "mkdir -m 1700 /data/private; hostname >/data/private/file");
        s.delete(POD, name);
        (pod, node, volume)
    });
    assert_ne!(members[0].1, members[1].1);
    for (pod, ..) in &members {
        await_pod(&s, pod.name(), pod.uid());
        assert_eq!(s.exec(pod.name(), "cat /data/private/file"), pod.name());
    }

    s.remove(CONFIG_MAP, CONFIG);
    s.delete(STATEFUL_SET, "db");
    for (_, node, volume) in &members {
        delete_volume(&s, volume);
        s.on(node, &format!("test ! -e {}", path(volume)));
    }
    s.await_gone(DAEMON_SET, AGENT);
    s.await_gone(SERVICE_ACCOUNT, "local-storage-directories");
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_lost_nodes_directories_wait_for_it_unless_their_class_lets_the_claims_go() {
    let s = begin("lost-dirs");
    s.set_operator_variable("NODE_GRACE_PERIOD", "1s");
    configure(&s, &on_all_nodes(&base(&s, "a")), json!({}));

    let opt_in = json!({"local.storage.openshift.io/delete-claims-of-lost-nodes": "true"});
    for (name, annotations) in [("waits", json!({})), ("moves", opt_in)] {
        create_class(
            &s,
            name,
            json!({"metadata": {"annotations": annotations}, "volumeBindingMode": "WaitForFirstConsumer"}),
        );
        create_pair(&s, name, &s.named(name));
    }
    claim_on(&s, NODE2, "spent", "waits", json!({}));
    let spent = await_volume(&s, "spent");
    let [(waiting, kept), (moving, left)] = ["waits", "moves"].map(|set| {
        let pods = [0, 1].map(|number| await_pod(&s, &format!("{set}-{number}"), ""));
        let pod = pods.into_iter().find(|pod| pod["spec"]["nodeName"] == NODE2).unwrap();
        s.exec(pod.name(), "echo before >/data/file");
        let volume = await_volume(&s, &format!("data-{}", pod.name()));
        (pod, volume)
    });

    s.lose_node(NODE2);
    await_problem(&s, &kept, "NodeLost");
    delete_volume(&s, &spent);
    assert_eq!(await_pod(&s, moving.name(), moving.uid())["spec"]["nodeName"], NODE1);
    s.assert_untouched(&kept, "Bound");

    s.node(NODE2).power_on().unwrap();
    await_pod(&s, waiting.name(), waiting.uid());
    assert_eq!(s.exec(waiting.name(), "cat /data/file"), "before");
    s.await_object(PV, kept.name(), "to be found", |volume| volume.annotation(PROBLEM).is_empty());
    agent_on(&s, NODE2);
    assert_eq!(s.get(PV, left.name())["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(s.on(NODE2, &format!("cat {}/file", path(&left))), "before");
}
