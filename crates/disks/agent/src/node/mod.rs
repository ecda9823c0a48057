//! The node itself, kept current in a [`Machine`] for the planner.

mod host;
mod links;
mod probes;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

pub use host::{Host, Linux};
use k8s_openapi::jiff::Timestamp;
pub use links::{LinkError, LinkRoot};
use lso_planner::{Machine, Needs, Seen};
use probes::Probes;

/// The time of day as it would be had nobody set the clock since we started, so that no wait is cut short or stretched.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    started_at: Timestamp,
}

impl Clock {
    pub fn now(self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }

    /// Never ends if there is no `time`.
    pub async fn sleep_until(self, time: Option<Timestamp>) {
        match time {
            Some(time) => {
                tokio::time::sleep(Duration::try_from(time.duration_since(self.now())).unwrap_or_default()).await
            }
            None => std::future::pending().await,
        }
    }
}

pub struct Node {
    pub clock: Clock,
    pub host: Box<dyn Host>,
    pub link_root: LinkRoot,
    probes: Probes,
}

impl Node {
    pub fn new(host: Box<dyn Host>, link_root: &str) -> Self {
        let clock = Clock { started: Instant::now(), started_at: Timestamp::now() };
        Node { clock, host, link_root: LinkRoot::new(link_root), probes: Probes::new(clock) }
    }

    /// Returns when a disk or a link has changed, or probes have finished. Cancel-safe.
    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.host.changed() => {}
            () = self.probes.finished() => {}
        }
    }

    /// Brings all but `machine.paths` up to date.
    pub fn update(&mut self, machine: &mut Machine) {
        machine.now = self.clock.now();
        machine.has_udev = self.host.has_udev();
        machine.links = self.link_root.read(|directory| self.host.watch(directory));
        let disks = self.host.disks();
        machine.disks.retain(|name, _| disks.contains_key(name));
        for (name, disk) in disks {
            let old = machine.disks.get(name);
            if old.is_some_and(|old| old.disk == *disk) {
                continue;
            }
            let is_same_arrival = |old: &&Seen| {
                (&old.disk.identity, &old.disk.attachment, old.disk.udev.is_some())
                    == (&disk.identity, &disk.attachment, disk.udev.is_some())
            };
            let since = old.filter(is_same_arrival).map_or(machine.now, |old| old.since);
            machine.disks.insert(name.clone(), Seen { disk: disk.clone(), since, reading: None });
        }
        for (disk, reading) in self.probes.take() {
            if let Some(seen) = machine.disks.get_mut(&disk.name).filter(|seen| seen.disk == disk) {
                seen.reading = Some(reading);
            }
        }
    }

    pub fn resolve(&self, machine: &mut Machine, paths: BTreeSet<String>) {
        let resolve = |path: String| self.host.resolve(&path).map(|resolution| (path, resolution));
        machine.paths = paths.into_iter().filter_map(resolve).collect();
    }

    pub fn start_probes(&mut self, machine: &Machine, needs: &Needs) {
        for (name, check_busy) in &needs.probes {
            if let Some(seen) = machine.disks.get(name) {
                self.probes.start(&*self.host, &seen.disk, *check_busy);
            }
        }
    }

    /// Forgets what was read of a disk that we have written to, ahead of the events that will say so.
    pub fn disk_written(&mut self, machine: &mut Machine, name: &str) {
        let Some(seen) = machine.disks.get_mut(name) else { return };
        seen.reading = None;
        if !seen.disk.uses.is_empty() {
            self.host.refresh();
        }
    }
}
