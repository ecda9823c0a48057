//! Histories of one node whose pools have a repository. The controller's part is to give each backup to that node.

mod cluster;
mod repository;

use std::collections::BTreeMap;
use std::sync::Arc;

use lso_api::backup::BackupSpec;
use lso_api::volume::ClaimRef;
use lso_api::{BackedUpVolume, BackupPhase, Keep, LocalVolumeBackupStatus, PoolReason, Reason};
use lso_pools_plan::BackupRef;
use lso_pools_plan::backups::{Backup, BackupState, StoredVolume};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::actions::{self, Action, any_fault};
use crate::agents::Agents;
use crate::events::{self, Event, add_named_claim, among, pick};
use crate::world::{Contents, Fault, MIB, NODES, World};
use crate::{run, setting};

const REPOSITORY: &str = "s3:model/bucket";

#[derive(Default)]
pub struct Backups {
    /// By name, which is also the UID.
    objects: BTreeMap<String, Backup>,
    /// By the same: the ids of its volumes, and what they have held together at each instant since it was asked for.
    instants: BTreeMap<String, (Vec<String>, Vec<Vec<Contents>>)>,
    has_repository: bool,
    is_down: bool,
    is_full: bool,
    snapshots: Vec<StoredVolume>,
    /// By the id of each snapshot that there has ever been.
    pub contents: BTreeMap<String, Contents>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    BackUp,
    DeleteBackup,
    Restore,
    /// The S3 server stops, or comes back.
    Outage,
    /// An edit of the pools has their repository verified and pruned.
    Edit,
}

impl Backups {
    pub fn watched(&self) -> BackupState {
        let unfinished = self.objects.values().filter(|backup| backup.is_unfinished()).cloned().map(Arc::new);
        BackupState { unfinished: Some(unfinished.collect()), ..BackupState::default() }
    }

    pub fn is_unfinished(&self, uid: &str) -> bool {
        self.objects.get(uid).is_some_and(Backup::is_unfinished)
    }

    pub fn phases(&self) -> Vec<bool> {
        self.objects.values().map(Backup::is_unfinished).collect()
    }
}

impl World {
    pub fn note_instant(&mut self) {
        for (ids, instants) in self.backups.instants.values_mut() {
            instants.push(ids.iter().map(|id| self.versions[id][self.versions[id].len() - 1]).collect());
        }
    }

    fn ask_for_backup(&mut self, which: usize) -> Option<()> {
        let bound =
            self.claims.values().filter_map(|claim| Some((claim.id.clone(), self.volume_of(claim)?.handle.clone())));
        let mut bound = Vec::from_iter(bound);
        let first = which.checked_rem(bound.len())?;
        bound.rotate_left(first);
        bound.truncate(1 + which / 4);
        let name = format!("b{}", self.next());
        for (index, (_, id)) in bound.iter().enumerate() {
            self.ask_for_copy(format!("backup-{name}-{index}"), id);
        }
        let volumes = bound.iter().map(|(claim, _)| BackedUpVolume {
            claim_name: claim.name.clone(),
            claim_uid: claim.uid.clone(),
            repository: REPOSITORY.into(),
            ..BackedUpVolume::default()
        });
        let status =
            LocalVolumeBackupStatus { node: Some(NODES[0].into()), volumes: volumes.collect(), ..Default::default() };
        let (namespace, uid, created) = ("apps".into(), name.clone(), self.now());
        self.backups.instants.insert(name.clone(), (bound.into_iter().map(|(_, id)| id).collect(), Vec::new()));
        self.backups
            .objects
            .insert(name.clone(), Backup { namespace, name, uid, created, status, ..Backup::default() });
        self.note_instant();
        Some(())
    }
}

impl Kind {
    pub fn happen(self, world: &mut World, which: usize) -> Option<()> {
        let backup = pick(world.backups.objects.values().cloned(), which);
        match self {
            Kind::BackUp => world.ask_for_backup(which)?,
            Kind::DeleteBackup => drop(world.backups.objects.remove(&backup?.name)),
            Kind::Restore => {
                let (backup, name) = (backup?, format!("r{}", which % 2));
                let size = backup.status.volumes[0].size_bytes.max(6 * MIB);
                let uid = add_named_claim(world, &name, ["a", "b"][which / 6], size, None);
                let claim = world.claims.get_mut(&name).filter(|claim| claim.id.uid == uid)?;
                claim.backup = Some(BackupRef { name: backup.name, claim: None });
            }
            Kind::Outage => world.backups.is_down ^= true,
            Kind::Edit => world.pools.iter_mut().for_each(|pool| pool.generation += 1),
        }
        // The model's agent is woken only by what its other watches show.
        world.relabel_nodes();
        Some(())
    }
}

fn any_event() -> impl Strategy<Value = Event> {
    use Kind::*;
    let own = [BackUp, BackUp, BackUp, BackUp, Restore, Restore, DeleteBackup, Outage, Edit].map(events::Kind::Backups);
    let others = [events::Kind::Claim, events::Kind::DeleteClaim, events::Kind::Resize, events::Kind::Write];
    among(select([&own[..], &others].concat()))
}

fn any_action() -> impl Strategy<Value = Action> {
    let faulty = (any_event(), 0..12_usize, 0..70_usize, any_fault(any_event()));
    prop_oneof![
        6 => faulty.prop_map(|(event, order, before, fault)| Action::Faulty(event, order, before, fault)),
        2 => any_event().prop_map(Action::Calmly),
        2 => actions::any(),
    ]
}

fn begin(overcommit_ratio: u32) -> Agents {
    let mut agents = Agents::new(1, overcommit_ratio);
    for pool in &mut agents.world.lock().pools {
        let keep = Keep { last: 1, ..Keep::default() };
        let spec = BackupSpec { repository: REPOSITORY.into(), secret: "keys".into(), schedule: None, keep };
        (pool.spec.as_mut().unwrap().backup, pool.repository_node) = (Some(Ok(spec)), Some(NODES[0].into()));
    }
    [0, 1, 3].into_iter().for_each(|which| Action::Calmly(Event(events::Kind::Claim, which)).happen(&mut agents));
    agents
}

/// Once the server is back, only a lack of room, or of a volume, keeps a backup from its end.
fn end(agents: &mut Agents) {
    agents.world.lock().backups.is_down = false;
    agents.settle_unaided();
    agents.settle_unaided();
    let world = &mut *agents.world.lock();
    for backup in world.backups.objects.values().filter(|backup| backup.is_unfinished()) {
        // The real controller fails a backup whose claim is no longer bound.
        let is_its = |claim: &ClaimRef| backup.status.volumes.iter().any(|it| it.claim_uid == claim.uid);
        let has_volume = |id: &String| {
            world.all_volumes().iter().any(|it| it.handle == *id && it.claim.as_ref().is_some_and(is_its))
        };
        let is_excused = world.has_lost_a_store || !world.backups.instants[&backup.uid].0.iter().all(has_volume);
        let is_full = matches!(backup.status.reason, Some(Reason::NoRoom | Reason::OperationFailed));
        assert!(is_excused || is_full, "{backup:?} does not end");
        world.reached.extend(is_full.then_some("backup without room"));
    }
    let has_failed = world.backups.objects.values().any(|backup| backup.status.phase == BackupPhase::Failed);
    world.reached.extend(has_failed.then_some("failed backup"));
}

#[test]
fn a_backup_that_has_succeeded_is_whole_and_of_one_instant_and_leaves_nothing_on_its_node() {
    let histories = (select(&[1, 1, 2][..]), vec(any_action(), 1..16));
    let outcome = run(setting("HISTORIES", 60), setting("SHRINK", 1000), histories, |(overcommit_ratio, history)| {
        let mut agents = begin(overcommit_ratio);
        history.into_iter().for_each(|action| action.happen(&mut agents));
        end(&mut agents);
        agents
    });
    let reached = outcome.unwrap_or_else(|failure| panic!("{failure}"));
    println!("histories of backups that reached each milestone: {reached:?}");
    for milestone in [
        "backup",
        "backup of several",
        "resumed backup",
        "restored backup",
        "expired backup",
        "backup without room",
        "crash",
        "write during a copy",
    ] {
        assert!(reached.contains_key(milestone), "no history reached: {milestone}");
    }
}

#[test]
fn a_full_bucket_takes_only_some_of_a_pools_room_and_costs_only_a_retry() {
    let mut agents = begin(1);
    agents.world.lock().backups.is_full = true;
    (0..8).for_each(|_| Kind::BackUp.happen(&mut agents.world.lock(), 0).unwrap());
    agents.settle();
    let captures = |world: &World| world.records.values().filter(|(_, it)| it.request.for_backup.is_some()).count();
    let said = Vec::from_iter(agents.world.lock().backups.objects.values().map(|backup| backup.status.reason));
    assert_eq!(said, [Some(Reason::RepositoryFailing); 8]);
    // Two may begin at once.
    assert!((4..=5).contains(&captures(&agents.world.lock())));

    agents.world.lock().backups.is_full = false;
    end(&mut agents);
    let world = agents.world.lock();
    assert!(world.backups.objects.values().all(|backup| backup.taken().is_some()) && captures(&world) == 0);
}

#[test]
fn a_backup_of_several_volumes_that_does_not_fit_takes_no_room_from_others_while_it_is_retried() {
    use events::Kind::{Backups, Resize, Snapshot};
    let mut agents = begin(1);
    let crash = Fault::Crash { takes_effect: false, cuts_power: false };
    let history = [
        Action::Faulty(Event(Resize, 10), 0, 0, crash),
        Action::SlowCopy(Event(Snapshot, 1), 15, 0, crash),
        Action::Faulty(Event(Backups(Kind::BackUp), 8), 0, 0, crash),
        Action::Faulty(Event(Resize, 6), 0, 2, crash),
        Action::Calmly(Event(Backups(Kind::BackUp), 6)),
    ];
    history.into_iter().for_each(|action| action.happen(&mut agents));
    // A refused expansion names the room that is left, so its PV would never come to rest.
    end(&mut agents);
    let world = agents.world.lock();
    assert!(world.reached.contains("backup without room"));
    assert!(world.all_volumes().iter().any(|volume| volume.has_problem(PoolReason::NoRoom)));
}
