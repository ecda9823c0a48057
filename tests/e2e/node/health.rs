//! Disks that say that they are failing.

use super::*;

fn plug(s: &Scenario, name: &str) -> Value {
    s.vm().plug_nvme(&s.named(name), DISK_SIZE).unwrap();
    await_disk(s, name, "to be healthy", |disk| disk["health"]["state"] == "Good" && disk["paths"][0].is_string())
}

#[test]
fn a_failing_disk_takes_no_new_volume_and_its_claims_are_told() {
    let s = Scenario::exclusive("smart");
    let lists = ["cordoned-disks", "ignore-health-of-disks"].map(|key| format!("local.storage.openshift.io/{key}-"));
    s.defer(move |s| drop(s.kubectl(&["annotate", "node", VM, &lists[0], &lists[1]])));
    let [free, used, pooled] = ["free", "used", "pool"].map(|name| plug(&s, name)["paths"][0].text().to_owned());
    let whole = json!({"storageClassName": s.named("whole"), "volumeMode": "Block"});
    s.apply_local_volume(&[free, used], whole);
    s.apply_pool(json!({"nodeSelector": on_node(VM), "directories": null, "disks": {"devicePaths": [pooled]}}));
    let volume_of = |name| {
        let disk = await_disk(&s, name, "to have a PV", |disk| disk["state"] == "Available");
        s.get(PV, disk["volume"]["name"].text())
    };
    let offered = volume_of("free");
    s.bind("whole", &volume_of("used"));
    claim_on(&s, VM, "part", raw("16Mi"));
    await_volume(&s, "part");

    ["free", "used", "pool"].iter().for_each(|name| s.vm().degrade(&s.named(name)).unwrap());
    // The next check would be minutes away.
    s.remove(OPERATOR_POD, s.await_agent(VM).name());
    s.await_gone(PV, offered.name());
    for claim in ["whole", "part"] {
        s.await_event(claim, "DiskFailing", "its reliability is degraded");
    }
    s.await_object(POOL, s.name(), "to have no room", |pool| pool["status"]["freeBytes"].as_u64().unwrap_or(0) == 0);
    await_plugin(&s, &["status"], "uncordon --ignore-health");
    let is_failing = |line: &String| line.starts_with("lso_disk_health{") && line.contains(r#"state="Failing""#);
    s.await_series("local-storage-diskmaker-metrics", "the disks", |all| {
        all.iter().filter(|it| is_failing(it)).count() == 3
    });

    for name in ["free", "pool"] {
        s.plugin(&["uncordon", VM, &s.named(name), "--ignore-health"], "").unwrap();
    }
    volume_of("free");
    claim_on(&s, VM, "more", raw("16Mi"));
    await_volume(&s, "more");
    s.plugin(&["cordon", VM, &s.named("pool")], "").unwrap();
    s.await_condition(POOL, s.name(), "Available", |it| it["message"].text().contains("cordoned"));
}
