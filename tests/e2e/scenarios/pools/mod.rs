//! Pools. Each scenario has its own pool, on filesystems of its own. Those that need LVM are in `../../node`.

mod disks;
mod faults;
mod files;
mod full;
mod keeping;
mod placement;
mod privilege;
mod suite;

use lso_tests::*;
use suite::*;

/// Where the suite puts its volumes. The scheduler would choose the other node.
const HOME: &str = NODE2;

/// Gives each node a filesystem of 2 GiB, and applies the scenario's pool with `changes` to its spec.
fn begin(s: Scenario, changes: Value) -> Scenario {
    for node in [NODE1, NODE2] {
        s.mount_for_pool(node, "a", 2 * GIB, "ext4");
    }
    s.apply_pool(changes);
    s.await_available(POOL, s.name());
    s
}

/// The files that the scenario's pools have on a node, from the name of their filesystem on.
fn files(s: &Scenario, node: &str) -> Vec<String> {
    let found = s.on(node, &format!("find {} -type f -printf '%P\\n'", s.pool_path("")));
    found.lines().map(str::to_owned).collect()
}

/// The file of a volume on the filesystem `a`.
fn image(s: &Scenario, volume: &Value) -> String {
    format!("{}/.local-storage-pools/{}/{}.img", s.pool_path("a"), s.name(), id(volume))
}

/// A command that prints the volume's loop device, and fails if it has none.
fn find_device(volume: &Value) -> String {
    format!("grep -ls {} /sys/block/*/loop/backing_file | cut -d/ -f4 | sed s,^,/dev/, | grep .", id(volume))
}

fn await_detached(s: &Scenario, volume: &Value) {
    s.await_on(node_of(volume), &format!("! {}", find_device(volume)));
}

fn await_erased(s: &Scenario, node: &str, id: &str) {
    s.await_on(node, &format!("! find {} -name '{id}.*' | grep .", s.pool_path("")));
}
