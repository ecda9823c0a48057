//! The agent's side of the model: its caches, which may lag, and its steps, which may fail or never happen.

use std::collections::VecDeque;
use std::time::Duration;

use lso_api::{ClassStatus, DiskState, Reason, WipePolicy};
use lso_planner::{
    Attachments, Class, Event, Ledger, NodeState, Permit, Plan, Reading, Record, Resolution, Seen, Stage, Step,
    VolumeRef, plan,
};

use crate::cluster::{apply_device_link, create_volume, empty_node, patch_volume};
use crate::drive::{Drive, Writer};
use crate::rules;
use crate::world::{Pv, World};

#[derive(Default)]
pub struct Agent {
    /// `None` until it has started.
    observed: Option<NodeState>,
    tasks: VecDeque<VecDeque<Step>>,
    /// Each with the drive that it has open.
    wipes: Vec<(Permit, usize)>,
    /// While set, the watches deliver nothing.
    pub lagging: bool,
}

impl Agent {
    pub fn crash(&mut self, world: &mut World) {
        world.drives.iter_mut().for_each(Drive::lose_sight);
        *self = Agent::default();
    }

    fn start(world: &mut World) -> NodeState {
        let copy = Ledger::from_report(&world.report);
        for record in world.ledger.lost_records(&copy, world.now) {
            world.reached.insert("rebuilt record");
            // The copy may be from before our own last wipe.
            world.drive_of(&record.identity).into_iter().for_each(|drive| world.drives[drive].is_doubtful = true);
            save(world, record);
        }
        if !world.has_pins {
            (world.ledger.pins, world.has_pins) = (copy.pins, true);
        }
        world.departed.clear();
        let mut observed = empty_node("/links");
        sync(&mut observed, world);
        observed
    }

    /// Finishes the last plan, and makes a new one.
    pub fn plan(&mut self, world: &mut World) -> Plan {
        self.run(world, usize::MAX);
        world.now += Duration::from_millis(100);
        let observed = self.observed.get_or_insert_with(|| Agent::start(world));
        if !self.lagging {
            sync(observed, world);
        }
        observe(observed, world);
        observed.running_wipes = self.wipes.iter().map(|(permit, _)| permit.record().to_owned()).collect();

        let plan = plan(observed);
        observed.watched.clone_from(&plan.watched);
        for name in plan.needs.probes.keys() {
            let reading = Reading { at: world.now, outcome: Ok(world.drives[world.named(name).unwrap()].probe()) };
            observed.machine.disks.get_mut(name).unwrap().reading = Some(reading);
        }
        if plan.needs.attachments {
            observed.attachments = Some(Attachments { read_at: world.now, list: world.attachments() });
        }
        if let Some(pins) = &plan.pins {
            world.ledger.pins.clone_from(pins);
        }
        self.wipes.retain(|(permit, _)| plan.wipes.contains(permit.record()));
        self.tasks = plan.tasks.iter().map(|task| task.steps.iter().cloned().collect()).collect();
        if std::env::var_os("TRACE").is_some() {
            println!(
                "{:#?}\n{:#?}",
                plan.tasks,
                plan.report.disks.iter().map(|disk| (&disk.name, disk.state, &disk.verdict)).collect::<Vec<_>>()
            );
        }
        plan
    }

    /// Performs up to `count` steps, taking the tasks in turn.
    pub fn run(&mut self, world: &mut World, count: usize) {
        for _ in 0..count {
            let Some(mut task) = self.tasks.pop_front() else { return };
            let succeeded = task.pop_front().is_some_and(|step| self.perform(world, step, true).is_some());
            if succeeded && !task.is_empty() {
                self.tasks.push_back(task);
            }
        }
    }

    /// The next step fails. It may have taken effect all the same, as when an answer is lost.
    pub fn fail(&mut self, world: &mut World, takes_effect: bool) {
        let step = self.tasks.pop_front().and_then(|mut task| task.pop_front());
        if let Some(step) = step.filter(|_| takes_effect) {
            self.perform(world, step, false);
        }
    }

    /// Running wipes get as far as the signature, or to their end.
    pub fn advance_wipes(&mut self, world: &mut World, to_the_end: bool) {
        self.run(world, usize::MAX);
        self.wipes.retain(|(_, drive)| world.drives[*drive].present);
        for (permit, index) in &self.wipes {
            world.touch(*index);
            let (half, is_zero) = (world.describe(*index).size / 2, permit.wipe().policy == WipePolicy::Zero);
            let drive = &mut world.drives[*index];
            (drive.signature, drive.head) = (None, 0);
            let Some(mut record) = world.ledger.records.get(permit.record()).cloned() else { continue };
            let Stage::Wiping(wipe) = &mut record.stage else { continue };
            if to_the_end {
                (drive.writer, drive.private, drive.may_be_erased) = (Writer::Nobody, false, false);
                (drive.owed_zeroing, drive.is_doubtful) = (drive.owed_zeroing && !is_zero, !drive.in_sight);
                save(world, record.after(Event::Erased));
            } else if is_zero {
                (wipe.position, drive.half_zeroed) = (half, Some(drive.attachment));
                save(world, record);
            }
        }
        self.wipes.retain(|_| !to_the_end);
    }

    pub fn is_wiping(&self, drive: usize) -> bool {
        self.wipes.iter().any(|(_, open)| *open == drive)
    }

    /// Runs undisturbed until there is nothing left to do, and checks what must then hold.
    pub fn settle(&mut self, world: &mut World) {
        self.lagging = false;
        world.reconcile_classes(true);
        for _ in 0..60 {
            self.advance_wipes(world, true);
            let plan = self.plan(world);
            let is_reported = plan.report.ledger == world.report.ledger;
            world.publish(plan.report.clone());
            // A claim that names a released PV is asked after for as long as it exists.
            let is_waiting = |steps: &[Step]| match &steps[0] {
                Step::ConfirmUnclaimed { volume } => world.volumes.get(volume).is_some_and(|pv| pv.is_named),
                _ => false,
            };
            let awaits = |reason| plan.report.disks.iter().any(|disk| disk.verdict.reason == reason);
            let patience = Duration::from_secs(if awaits(Reason::AttachmentPending) { 60 } else { 1 });
            let is_passing = !plan.settled || awaits(Reason::AttachmentPending);
            if let Some(time) = plan.needs.wake_at.filter(|time| is_passing && *time <= world.now + patience) {
                world.now = time;
            } else if plan.tasks.iter().all(|task| is_waiting(&task.steps))
                && is_reported
                && plan.pins.is_none()
                && plan.needs.probes.is_empty()
                && !plan.needs.attachments
            {
                assert!(
                    plan.settled || !plan.tasks.is_empty() || world.lacks_a_class(),
                    "nothing is left to do, yet the report is not final: {:#?}",
                    plan.report.disks
                );
                world
                    .reached
                    .extend(plan.report.disks.iter().any(|disk| disk.state == DiskState::Held).then_some("hold"));
                return rules::check_at_rest(world);
            }
        }
        panic!("rule 7: the node does not converge: {:#?}", self.plan(world));
    }

    /// `None` if the step failed. Without `answered`, the agent learns nothing of what it did.
    fn perform(&mut self, world: &mut World, step: Step, answered: bool) -> Option<()> {
        let observed = self.observed.as_mut()?;
        let mut read = |world: &World, name: &str| {
            if answered {
                observed.volumes.remove(name);
                observed.volumes.extend(world.volumes.get(name).map(|pv| (name.to_owned(), pv.volume.clone())));
            }
            world.volumes.get(name).map(|pv| pv.volume.version.clone())
        };
        match step {
            Step::Save(record) => save(world, *record),
            Step::Drop { record } => drop(world.ledger.records.remove(&record)),
            Step::Link { link, target } => drop(world.links.insert(link, target)),
            Step::Unlink { link } => drop(world.links.remove(&link)),
            Step::Confirm(volume) => (read(world, &volume.name)? == volume.version).then_some(())?,
            Step::ConfirmAbsent { volume } => read(world, &volume).is_none().then_some(())?,
            Step::ConfirmUnclaimed { volume } => {
                let pv = world.volumes.get_mut(&volume)?;
                pv.was_unnamed = !pv.is_named;
                pv.was_unnamed.then_some(())?;
            }
            Step::Offer { manifest, record } => {
                let mut volume = create_volume(&manifest, format!("pv-{}", world.next()));
                let (name, drive) = (volume.name.clone(), world.drive_of(&record.identity).unwrap());
                read(world, &name).is_none().then_some(())?;
                rules::check_offer(world, drive, &volume);
                volume.version = world.next().to_string();
                let offered = record.after(Event::VolumeCreated { volume: &volume.uid });
                let pv = Pv { volume, drive, was_bound: false, is_named: false, was_unnamed: false, is_patched: false };
                world.volumes.insert(name.clone(), pv);
                read(world, &name);
                answered.then(|| save(world, offered))?;
            }
            Step::Patch(VolumeRef { name, version, .. }, patch) => {
                (read(world, &name)? == version)
                    .then(|| world.update(&name, |pv| patch_volume(&mut pv.volume, &patch)))?;
                read(world, &name);
            }
            Step::Delete(VolumeRef { name, version, .. }) => {
                (read(world, &name)? == version).then(|| rules::check_deletion(world, &name))?;
                world.update(&name, |pv| pv.volume.deleting = true);
                read(world, &name)?;
            }
            Step::Lock { name } => drop(world.locks.insert(name)),
            Step::Unlock { name } => drop(world.locks.remove(&name)),
            Step::Wipe(permit) => {
                let drive = world.named(permit.device()).filter(|drive| {
                    let disk = world.describe(*drive);
                    permit.identity().matches(&disk.identity)
                        && permit.attachment() == disk.attachment.as_deref()
                        && disk.uses.is_empty()
                })?;
                rules::check_wipe(world, &permit, drive);
                self.wipes.push((*permit, drive));
            }
            Step::ApplyDeviceLink { manifest } => apply_device_link(&mut world.device_links, &manifest),
            Step::WriteDeviceLinkStatus { name, status, .. } => {
                world.device_links.get_mut(&name)?.status = Some(*status)
            }
            Step::DeleteDeviceLink { name, .. } => drop(world.device_links.remove(&name)),
            Step::ClearDecision { hold } => drop(world.decisions.remove(&hold)),
            Step::Announce(notice) => world.reached.extend(match notice.finding.reason {
                Reason::VolumeWithdrawn => Some("withdrawal"),
                Reason::PreferredSymlinkChanged => Some("relink"),
                _ => None,
            }),
        }
        Some(())
    }
}

/// Through JSON, as a record is stored.
fn save(world: &mut World, record: Record) {
    let record: Record = serde_json::from_slice(&serde_json::to_vec(&record).unwrap()).unwrap();
    world.damaged.remove(&record.id);
    world.ledger.records.insert(record.id.clone(), record);
}

fn sync(observed: &mut NodeState, world: &mut World) {
    observed.owners.clone_from(&world.owners);
    observed.volumes = world.volumes.iter().map(|(name, pv)| (name.clone(), pv.volume.clone())).collect();
    observed.decisions.clone_from(&world.decisions);
    observed.withdrawn_volumes.append(&mut world.departed);
    observed.withdrawn_volumes.extend(world.farewell.iter().cloned());
    let class = |status: &ClassStatus| Class { reclaim_policy: status.reclaim_policy, mount_options: Vec::new() };
    observed.classes = world.classes.live.iter().map(|(name, status)| (name.clone(), class(status))).collect();
}

fn observe(observed: &mut NodeState, world: &World) {
    observed.ledger.clone_from(&world.ledger);
    observed.damaged_records.clone_from(&world.damaged);
    observed.device_links.clone_from(&world.device_links);
    observed.locks.clone_from(&world.locks);
    observed.report.ledger.clone_from(&world.report.ledger);
    let machine = &mut observed.machine;
    machine.now = world.now;
    machine.links.clone_from(&world.links);
    let mut known = std::mem::take(&mut machine.disks);
    for disk in world.present().map(|drive| world.describe(drive)) {
        let seen = match known.remove(&disk.name) {
            Some(old) if old.disk == disk => old,
            old => Seen {
                since: old.filter(|old| old.disk.attachment == disk.attachment).map_or(world.now, |old| old.since),
                disk,
                reading: None,
            },
        };
        machine.disks.insert(seen.disk.name.clone(), seen);
    }
    let resolve =
        |path: String| world.resolve(&path).map(|drive| (path, Resolution::Disk(world.drives[drive].name.clone())));
    observed.machine.paths = observed.paths_of_interest().into_iter().filter_map(resolve).collect();
}
