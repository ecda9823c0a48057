//! Memory, CPU and API requests.

use std::thread::sleep;
use std::time::{Duration, Instant};

use lso_tests::*;

use crate::disks::plug;
use crate::table::Table;

const IDLE: Duration = Duration::from_secs(120);
const OTHER_NODES: u32 = 1000;
const VOLUMES_PER_NODE: u32 = 10;

/// The program of a pod's first container.
pub struct Process<'a> {
    s: &'a Scenario,
    node: String,
    /// Its directory in the node's `/proc`.
    directory: String,
}

impl<'a> Process<'a> {
    fn of(s: &'a Scenario, pod: &Value) -> Self {
        let node = pod["spec"]["nodeName"].text().to_owned();
        let name = &pod["spec"]["containers"][0]["name"];
        let status = pod["status"]["containerStatuses"].items().iter().find(|status| status["name"] == *name);
        let id = status.expect("a running container")["containerID"].text().trim_start_matches("containerd://");
        let pid = s.on(&node, &format!("cat /run/containerd/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid"));
        Process { s, node, directory: format!("/proc/{}", pid.trim()) }
    }

    pub fn agent(s: &'a Scenario) -> Self {
        Process::of(s, &s.await_agent(NODE1))
    }

    fn operator(s: &'a Scenario) -> Self {
        Process::of(s, &s.await_operator(1)[0])
    }

    fn number(&self, awk_program: &str, files: &str) -> f64 {
        let output = self.s.on(&self.node, &format!("awk '{awk_program}' {}/{files}", self.directory));
        output.trim().parse().expect("a number")
    }

    pub fn resident_mib(&self) -> f64 {
        self.number("/^VmRSS/ {print $2 / 1024}", "status")
    }

    pub fn peak_mib(&self) -> f64 {
        self.number("/^VmHWM/ {print $2 / 1024}", "status")
    }

    /// Too much, by the time that it takes to start a command on the node.
    pub fn seconds_old_at(&self, moment: Instant) -> f64 {
        let since = moment.elapsed().as_secs_f64();
        self.number(r#"{getline uptime < "/proc/uptime"; print uptime - $22 / 100}"#, "stat") - since
    }

    /// With that of the programs it has run. The kernel counts in steps of 10 ms.
    fn cpu_ms(&self) -> f64 {
        self.number("{print ($14 + $15 + $16 + $17) * 10}", "stat")
    }
}

fn restart_operator(s: &Scenario) {
    s.scale_operator(0);
    s.scale_operator(1);
}

/// Plugs one more disk, and waits until the set counts `total`. By then any agent and any operator are at work and have
/// caught up with the PVs, which a ready pod does not promise.
fn catch_up(s: &Scenario, total: usize) {
    s.plug(NODE1, s.disk(&format!("late-{total}")));
    s.await_object(SET, s.name(), "to count one more", |set| set["status"]["totalProvisionedDeviceCount"] == total);
}

pub fn idle_and_among_many(table: &mut Table) {
    let s = Scenario::exclusive("idle");
    s.retire_agents();
    restart_operator(&s);
    plug(&s, NODE1, 24);
    s.apply_set(json!({"nodeSelector": on_node(NODE1)}));
    let template = s.await_volumes(24).remove(0);
    s.await_available(SET, s.name());
    s.await_agents();

    let agent = Process::agent(&s);
    let (audit, cpu) = (s.cluster.audit().expect("the audit log"), agent.cpu_ms());
    sleep(IDLE);
    let mut requests = audit.requests().expect("the audit log");
    requests.retain(|request| request.verb != "watch" && request.resource != "leases");
    table.add("Two idle minutes, 24 disks: API traffic, watches and leases aside", requests.len() as f64, "requests");
    table.add("Two idle minutes, 24 disks: the agent's CPU", agent.cpu_ms() - cpu, "ms");
    table.add("The agent, resident, with 24 disks", agent.resident_mib(), "MiB");
    table.add("The operator, resident", Process::operator(&s).resident_mib(), "MiB");

    for number in 0..OTHER_NODES * VOLUMES_PER_NODE {
        let name = s.create(PV, of_another_node(&template, number)).name().to_owned();
        // Forced, so that all are gone before the next part starts.
        s.defer(move |s| s.force_delete(PV, &name));
    }
    catch_up(&s, 25);
    table.add("The agent, resident, among 10,000 PVs of other nodes", Process::agent(&s).resident_mib(), "MiB");
    table.add("The operator, resident, with those PVs", Process::operator(&s).resident_mib(), "MiB");

    restart_operator(&s);
    catch_up(&s, 26);
    let operator = Process::operator(&s);
    table.add("The operator, resident, after a restart among them", operator.resident_mib(), "MiB");
    table.add("The operator's peak during that start", operator.peak_mib(), "MiB");
}

/// A PV as the agent of a node that does not exist would have made it, for another set.
fn of_another_node(template: &Value, number: u32) -> Value {
    let metadata = &template["metadata"];
    let copy = json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": template["spec"]});
    let class = template["spec"]["storageClassName"].text();
    let copy = copy.to_string().replace(NODE1, &format!("far-{}", number / VOLUMES_PER_NODE)).replace(class, "far");
    merged(copy.parse().expect("JSON"), json!({"metadata": {"name": format!("far-{number}")}}))
}
