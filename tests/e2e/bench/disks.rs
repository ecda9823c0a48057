//! How soon disks become volumes.

use std::time::Instant;

use lso_tests::*;

use crate::process::Process;
use crate::table::{Table, seconds};

pub fn plug(s: &Scenario, node: &str, count: usize) {
    (0..count).for_each(|number| drop(s.plug(node, s.disk(&format!("{node}-{number}")))));
}

/// Waits for the last writes that a set with this many disks leads to.
pub fn await_rest(s: &Scenario, disks: usize) {
    s.await_available(SET, s.name());
    s.await_condition(SET, s.name(), "DaemonSetsAvailable", |condition| condition["status"] == "True");
    s.await_list(DEVICE_LINK, "", "the device links", |links| {
        links.iter().filter(|link| link["status"].is_object()).count() == disks
    });
}

fn available(s: &Scenario) -> Vec<Value> {
    s.volumes().into_iter().filter(|volume| volume.phase() == "Available" && !volume.is_deleting()).collect()
}

/// The seconds from plugging a disk until its PV is Available. Asks by name, as a long list would be in the figure.
fn plug_one_more(s: &Scenario) -> f64 {
    let disk = s.disk("late");
    let volume = upstream_volume_name(&format!("ata-{}_{}", disk.model, disk.serial), NODE1, s.name());
    seconds(|| drop(s.plug(NODE1, disk)), || s.find(PV, &volume).is_some_and(|volume| volume.phase() == "Available"))
}

/// Binds every PV, and returns the seconds from deleting the claims until all are offered anew.
fn recycle(s: &Scenario, volumes: &[Value]) -> f64 {
    volumes.iter().for_each(|volume| drop(s.claim(volume.name(), json!({"volumeName": volume.name()}))));
    s.await_list(CLAIM, "", "the claims to bind", |claims| claims.iter().all(|claim| claim.phase() == "Bound"));
    let is_back = |now: &[Value], old: &Value| now.iter().any(|new| new.name() == old.name() && new.uid() != old.uid());
    let all_are_back = || {
        let now = available(s);
        volumes.iter().all(|old| is_back(&now, old))
    };
    seconds(|| volumes.iter().for_each(|volume| s.delete(CLAIM, volume.name())), all_are_back)
}

pub fn reactions(table: &mut Table) {
    let s = Scenario::exclusive("react");
    s.retire_agents();
    [NODE1, NODE2].into_iter().for_each(|node| plug(&s, node, 4));
    let time = seconds(|| drop(s.apply_set(json!({}))), || available(&s).len() == 8);
    table.add("Apply a set, until its 8 disks on 2 nodes are Available PVs", time, "s");
    table.add("Plug a disk, until its PV is Available", plug_one_more(&s), "s");
    table.add("Delete a claim, until its disk is an Available PV again", recycle(&s, &available(&s)[..1]), "s");
}

/// At a size and a tenth of it, to show how the cost grows.
pub fn crowded_node(table: &mut Table) {
    for count in [25, 250] {
        let s = Scenario::exclusive("crowd");
        s.retire_agents();
        plug(&s, NODE1, count);
        let time = seconds(|| drop(s.apply_set(json!({}))), || available(&s).len() == count);
        let done = Instant::now();
        let agent = Process::agent(&s);
        table.add(&format!("{count} disks on a node: apply a set, until all are Available PVs"), time, "s");
        table.add(&format!("{count} disks: the same, from the agent's start"), agent.seconds_old_at(done), "s");
        await_rest(&s, count);
        table.add(&format!("{count} disks: the agent, resident"), agent.resident_mib(), "MiB");
        let cpu = agent.cpu_ms();
        table.add(&format!("{count} disks: plug one more"), plug_one_more(&s), "s");
        // Writing the report is part of the cost, but upstream has none.
        if s.find(REPORT, NODE1).is_some() {
            s.await_object(REPORT, NODE1, "to count it", |report| report["status"]["counts"]["volumes"] == count + 1);
        }
        table.add(&format!("{count} disks: the agent's CPU for that one"), agent.cpu_ms() - cpu, "ms");
        table.add(&format!("{count} disks: release all at once"), recycle(&s, &available(&s)), "s");
        table.add(&format!("{count} disks: the agent's peak, that release included"), agent.peak_mib(), "MiB");
    }
}
