//! What can happen. A number picks one of whatever there is to pick from at that moment.

use std::collections::BTreeSet;

use lso_api::names::annotation::BOUND_BY_CONTROLLER;
use lso_api::owner::OwnerKind;
use lso_api::volume::{ClaimRef, Usage};
use lso_api::{Decision, LinkPolicy, LocalVolumeNodeStatus};
use lso_planner::{Ledger, Record};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::agent::Agent;
use crate::rules;
use crate::world::{Pv, SLOTS, World, by_path};

#[derive(Clone, Debug)]
pub enum Action {
    Agent(AgentAction),
    Hardware(HardwareAction, usize),
    Volume(VolumeAction, usize),
    Cluster(ClusterAction),
    Decide(Decision, usize),
}

#[derive(Clone, Debug)]
pub enum AgentAction {
    Settle,
    /// Makes this many plans, and takes this many steps of the last.
    Work(usize, usize),
    Fail {
        takes_effect: bool,
    },
    AdvanceWipes {
        to_the_end: bool,
    },
    Lag,
    Crash,
    LoseRecords,
    DamageRecord(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum HardwareAction {
    PlugOrPull,
    Replace,
    Reboot,
    RenameLink,
    SwapLinks,
    Format,
    MountOrUnmount,
    EraseByHand,
}

#[derive(Clone, Copy, Debug)]
pub enum VolumeAction {
    BindAndWriteRaw,
    BindAndFormat,
    Release,
    Delete,
    ForceDelete,
    ClearClaimRef,
    FlipPolicy,
    NameOrUnname,
    PreferLink,
}

#[derive(Clone, Debug)]
pub enum ClusterAction {
    EditSet { class: &'static str, block: bool, limit: Option<u8> },
    EditLocalVolume { class: &'static str, paths: BTreeSet<usize>, force: bool, unmanaged: bool },
    DeleteOwner { which: usize, by_force: bool },
    FlipClassPolicy,
    Backup,
    Restore,
    LoseEtcd,
}

pub fn any() -> impl Strategy<Value = Action> {
    use {AgentAction as A, ClusterAction as C, HardwareAction as H, VolumeAction as V};
    let (flag, class, which) = (proptest::bool::ANY, || select(&["a", "b"][..]), || 0..4_usize);
    let agent = prop_oneof![
        6 => Just(A::Settle),
        10 => (1..5_usize, 0..8_usize).prop_map(|(plans, steps)| A::Work(plans, steps)),
        2 => flag.prop_map(|takes_effect| A::Fail { takes_effect }),
        2 => flag.prop_map(|to_the_end| A::AdvanceWipes { to_the_end }),
        2 => Just(A::Lag),
        3 => Just(A::Crash),
        1 => prop_oneof![Just(A::LoseRecords), which().prop_map(A::DamageRecord)],
    ];
    let hardware = [
        H::PlugOrPull,
        H::PlugOrPull,
        H::Replace,
        H::Reboot,
        H::RenameLink,
        H::SwapLinks,
        H::Format,
        H::MountOrUnmount,
        H::EraseByHand,
    ];
    let everyday = select(&[V::BindAndWriteRaw, V::BindAndFormat, V::Release, V::Release][..]);
    let unusual =
        select(&[V::Delete, V::ForceDelete, V::ClearClaimRef, V::FlipPolicy, V::NameOrUnname, V::PreferLink][..]);
    let paths = proptest::collection::btree_set(0..3 * SLOTS, 0..4);
    let cluster = prop_oneof![
        3 => (class(), flag, proptest::option::weighted(0.2, 0..3_u8))
            .prop_map(|(class, block, limit)| C::EditSet { class, block, limit }),
        4 => (class(), paths, flag, proptest::bool::weighted(0.1))
            .prop_map(|(class, paths, force, unmanaged)| C::EditLocalVolume { class, paths, force, unmanaged }),
        1 => (which(), flag).prop_map(|(which, by_force)| C::DeleteOwner { which, by_force }),
        4 => select(vec![C::FlipClassPolicy, C::Backup, C::Backup, C::Restore, C::Restore, C::LoseEtcd]),
    ];
    prop_oneof![
        10 => agent.prop_map(Action::Agent),
        4 => (select(hardware.to_vec()), 0..SLOTS).prop_map(|(action, slot)| Action::Hardware(action, slot)),
        8 => (prop_oneof![everyday, unusual], which()).prop_map(|(action, which)| Action::Volume(action, which)),
        3 => cluster.prop_map(Action::Cluster),
        2 => (select(&[Decision::Wipe, Decision::Keep, Decision::Forget][..]), which())
            .prop_map(|(decision, which)| Action::Decide(decision, which)),
    ]
}

fn pick<T>(items: impl Iterator<Item = T>, which: usize) -> Option<T> {
    let mut items: Vec<T> = items.collect();
    which.checked_rem(items.len()).map(|index| items.swap_remove(index))
}

impl Action {
    pub fn happen(&self, world: &mut World, agent: &mut Agent) {
        if std::env::var_os("TRACE").is_some() {
            println!("=== {self:?}");
        }
        match self {
            Action::Agent(action) => action.happen(world, agent),
            Action::Hardware(action, slot) => action.happen(world, agent, *slot),
            Action::Volume(action, which) => drop(action.happen(world, *which)),
            Action::Cluster(action) => action.happen(world),
            Action::Decide(decision, which) => drop(decide(world, *decision, *which)),
        }
    }
}

impl AgentAction {
    fn happen(&self, world: &mut World, agent: &mut Agent) {
        match self {
            AgentAction::Settle => agent.settle(world),
            AgentAction::Work(plans, steps) => {
                (0..*plans).for_each(|_| drop(agent.plan(world)));
                agent.run(world, *steps);
            }
            AgentAction::Fail { takes_effect } => agent.fail(world, *takes_effect),
            AgentAction::AdvanceWipes { to_the_end } => agent.advance_wipes(world, *to_the_end),
            AgentAction::Lag => agent.lagging = true,
            AgentAction::Crash => agent.crash(),
            AgentAction::LoseRecords => {
                agent.crash();
                (world.ledger, world.has_pins) = (Ledger::default(), false);
                world.damaged.clear();
                world.force_wiped.clear();
                rules::excuse_the_unknowable(world);
            }
            AgentAction::DamageRecord(which) => {
                agent.crash();
                if let Some(id) = pick(world.ledger.records.keys().cloned(), *which) {
                    world.ledger.records.remove(&id);
                    world.damaged.insert(id);
                }
                rules::excuse_the_unknowable(world);
            }
        }
    }
}

impl HardwareAction {
    fn happen(self, world: &mut World, agent: &mut Agent, slot: usize) {
        let in_slot = |world: &World, slot| world.drives.iter().rposition(|drive| drive.slot == slot).unwrap();
        let (index, other, serial) = (in_slot(world, slot), in_slot(world, (slot + 1) % SLOTS), world.next());
        let is_bound = world.volumes.values().any(|pv| pv.drive == index && pv.volume.usage == Usage::Bound);
        let drive = &mut world.drives[index];
        let is_idle = drive.present && !drive.mounted && !is_bound && !agent.is_wiping(index);
        match self {
            HardwareAction::PlugOrPull if !drive.present => world.plug(index),
            HardwareAction::PlugOrPull | HardwareAction::Replace => {
                (drive.present, drive.mounted) = (false, false);
                agent.advance_wipes(world, false);
                if matches!(self, HardwareAction::Replace) {
                    world.insert_drive(slot);
                }
            }
            HardwareAction::Reboot => {
                agent.crash();
                let mut order: Vec<usize> = world.present().collect();
                world.drives.iter_mut().for_each(|drive| (drive.present, drive.mounted) = (false, false));
                let turn = slot.checked_rem(order.len()).unwrap_or(0);
                order.rotate_left(turn);
                order.into_iter().for_each(|drive| world.plug(drive));
                // On some platforms the link root does not survive.
                world.links.retain(|_, _| slot < 2);
            }
            HardwareAction::RenameLink => {
                drive.by_id = drive.by_id.take().map(|_| format!("/dev/disk/by-id/scsi-{serial}"))
            }
            HardwareAction::SwapLinks if slot != 1 && slot != 2 => {
                let mine = drive.by_id.take();
                world.drives[index].by_id = std::mem::replace(&mut world.drives[other].by_id, mine);
            }
            // Whoever formats a disk, or erases its signature, has given up what a tenant left there.
            HardwareAction::Format if is_idle => {
                (drive.signature, drive.private) = (Some(format!("admin-{serial}")), false)
            }
            HardwareAction::EraseByHand if is_idle && drive.signature.is_some() => {
                (drive.signature, drive.private) = (None, false)
            }
            HardwareAction::MountOrUnmount => {
                drive.mounted = !drive.mounted && drive.present && drive.signature.is_some() && !agent.is_wiping(index)
            }
            _ => {}
        }
        world.touch(index);
    }
}

impl VolumeAction {
    fn happen(self, world: &mut World, which: usize) -> Option<()> {
        let applies = |pv: &&Pv| match self {
            VolumeAction::BindAndWriteRaw | VolumeAction::BindAndFormat => {
                pv.volume.usage == Usage::Free && !pv.volume.deleting
            }
            VolumeAction::Release => pv.volume.usage == Usage::Bound,
            VolumeAction::ClearClaimRef | VolumeAction::NameOrUnname => pv.volume.usage == Usage::Released,
            _ => true,
        };
        let pv = pick(world.volumes.values().filter(applies), which)?.clone();
        let name = &pv.volume.name;
        match self {
            VolumeAction::BindAndWriteRaw | VolumeAction::BindAndFormat => {
                world.update(name, |pv| {
                    (pv.volume.usage, pv.was_bound) = (Usage::Bound, true);
                    pv.volume.claim = Some(ClaimRef {
                        namespace: "apps".into(),
                        name: "data".into(),
                        uid: format!("claim-{}", pv.volume.version),
                    });
                    pv.volume.annotations.insert(BOUND_BY_CONTROLLER.into(), "yes".into());
                });
                if world.resolve(&pv.volume.path) == Some(pv.drive) {
                    let formats = matches!(self, VolumeAction::BindAndFormat)
                        || pv.volume.mode == lso_api::VolumeMode::Filesystem;
                    let signature = formats.then(|| format!("tenant-{}", world.next()));
                    let drive = &mut world.drives[pv.drive];
                    (drive.private, drive.may_be_erased) = (true, false);
                    drive.signature = drive.signature.take().or(signature);
                    world.touch(pv.drive);
                }
            }
            VolumeAction::Release => world.update(name, |pv| pv.volume.usage = Usage::Released),
            VolumeAction::Delete => world.update(name, |pv| pv.volume.deleting = true),
            VolumeAction::ForceDelete => {
                world.remove(name);
                rules::excuse_the_unknowable(world);
            }
            VolumeAction::ClearClaimRef => {
                world.update(name, |pv| (pv.volume.usage, pv.volume.claim, pv.is_named) = (Usage::Free, None, false));
                world.drives[pv.drive].private &= pv.volume.deleting;
            }
            VolumeAction::FlipPolicy => world.update(name, |pv| flip(&mut pv.volume.reclaim_policy)),
            VolumeAction::NameOrUnname => world.volumes.get_mut(name)?.is_named ^= true,
            VolumeAction::PreferLink => world.device_links.get_mut(name)?.policy = LinkPolicy::PreferredLinkTarget,
        }
        Some(())
    }
}

fn flip(policy: &mut String) {
    *policy = if policy == "Delete" { "Retain" } else { "Delete" }.to_owned();
}

impl ClusterAction {
    fn happen(&self, world: &mut World) {
        match self {
            ClusterAction::EditSet { class, block, limit } => {
                let mode = if *block { "Block" } else { "Filesystem" };
                world.put_owner(
                    OwnerKind::LocalVolumeSet,
                    json!({ "storageClassName": class, "volumeMode": mode, "maxDeviceCount": limit }),
                );
            }
            ClusterAction::EditLocalVolume { class, paths, force, unmanaged } => {
                let path = |number: &usize| match (number / SLOTS, number % SLOTS) {
                    (0, slot) => format!("/dev/sd{}", &"abcd"[slot..=slot]),
                    (1, slot) => by_path(slot),
                    (_, slot) => format!("/dev/disk/by-id/ata-{slot}"),
                };
                let paths: Vec<String> = paths.iter().map(path).collect();
                // A path that is listed anew is a new word from the user.
                world.force_wiped.retain(|(_, path), _| paths.contains(path));
                let entry = json!({
                    "storageClassName": class,
                    "volumeMode": "Block",
                    "devicePaths": paths,
                    "forceWipeDevicesAndDestroyAllData": force,
                });
                let state = if *unmanaged { "Unmanaged" } else { "Managed" };
                world.put_owner(
                    OwnerKind::LocalVolume,
                    json!({ "managementState": state, "storageClassDevices": [entry] }),
                );
            }
            ClusterAction::DeleteOwner { which, by_force } => match pick(0..world.owners.len(), *which) {
                Some(index) if *by_force => drop(world.owners.remove(index)),
                Some(index) => world.owners[index].deleted = Some(world.now),
                None => {}
            },
            ClusterAction::FlipClassPolicy => flip(&mut world.reclaim_policy),
            ClusterAction::Backup => world.backup = world.volumes.values().cloned().collect(),
            ClusterAction::Restore => {
                for mut pv in std::mem::take(&mut world.backup) {
                    if !world
                        .volumes
                        .values()
                        .any(|other| other.volume.name == pv.volume.name || other.drive == pv.drive)
                        && !pv.volume.deleting
                    {
                        // Its claim is restored with another UID, or not at all.
                        if pv.volume.usage == Usage::Bound {
                            pv.volume.usage = Usage::Released;
                        }
                        (pv.volume.uid, pv.volume.version, pv.was_bound) =
                            (format!("restored-{}", world.next()), world.next().to_string(), false);
                        world.volumes.insert(pv.volume.name.clone(), pv);
                    }
                }
            }
            ClusterAction::LoseEtcd => {
                world.volumes.clear();
                world.device_links.clear();
                world.locks.clear();
                world.report = LocalVolumeNodeStatus::default();
                rules::excuse_the_unknowable(world);
            }
        }
    }
}

/// The user decides on a hold that the last report shows.
fn decide(world: &mut World, decision: Decision, which: usize) -> Option<()> {
    let offered = world
        .report
        .disks
        .iter()
        .filter_map(|disk| Some((disk, disk.hold.as_ref().filter(|hold| hold.decisions.contains(&decision))?)));
    // To vouch for a stranger is the user's own mistake.
    let (disk, hold) = pick(offered.filter(|(disk, _)| !disk.name.is_empty() || decision != Decision::Keep), which)?;
    let (drive, id) = (world.drive_of(&disk.identity)?, hold.id.clone());
    let is_standing = world
        .ledger
        .records
        .values()
        .any(|record: &Record| matches!(&record.stage, lso_planner::Stage::Held(hold) if hold.id == id));
    world.decisions.insert(id, decision.to_string());
    match decision {
        Decision::Wipe => world.drives[drive].may_be_erased |= is_standing,
        Decision::Keep | Decision::Forget => world.drives[drive].private &= !is_standing,
    }
    Some(())
}
