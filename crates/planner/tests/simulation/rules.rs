//! The safety rules, judged by what is true rather than by what the agent knows.

use lso_api::owner::{OwnerKind, Selection};
use lso_api::volume::Usage;
use lso_api::{DiskState, Reason};
use lso_planner::{Cause, Ledger, Permit, Stage};

use crate::world::World;

pub fn check_offer(world: &World, drive: usize) {
    // A restore can bring one in at any moment, unseen. The check at rest covers that.
    let mut known = world.volumes.values().filter(|pv| !pv.volume.uid.starts_with("restored"));
    assert!(known.all(|pv| pv.drive != drive), "rule 2: a second PV for drive {drive}");
    assert!(!world.drives[drive].private, "rule 5: drive {drive} is offered with a tenant's data");
}

/// The agent's deletion is also its live check of a release.
pub fn check_deletion(world: &mut World, name: &str) {
    let pv = &world.volumes[name];
    assert!(pv.volume.usage != Usage::Bound, "the agent deletes {name}, which is bound");
    if pv.volume.usage == Usage::Released && pv.volume.is_deleted_on_release() && pv.was_bound && pv.was_unnamed {
        world.drives[pv.drive].may_be_erased = true;
    }
}

pub fn check_wipe(world: &mut World, permit: &Permit, drive: usize) {
    let record = &world.ledger.records[permit.record()];
    assert!(matches!(record.stage, Stage::Wiping(_)), "rule 5: a wipe that no record announces");
    assert_eq!(world.drive_of(permit.identity()), Some(drive), "rule 3: the wipe reaches another disk");
    let mut volumes = world.volumes.values().filter(|pv| pv.drive == drive);
    assert!(
        volumes.all(|pv| world.resolve(&pv.volume.path) != Some(drive)),
        "rule 4: a PV still leads to the disk under a wipe"
    );

    if permit.wipe().cause == Cause::ForceWipe {
        world.reached.insert("force wipe");
        assert!(!world.drives[drive].private, "rule 4: a force wipe of a tenant's data");
        let pin = world.ledger.pins.iter().find(|pin| world.drive_of(&pin.identity) == Some(drive)).unwrap();
        match world.force_wiped.insert((pin.owner.clone(), pin.path.clone()), drive) {
            None => world.drives[drive].may_be_erased = true,
            Some(earlier) => assert_eq!(earlier, drive, "rule 3: a force wipe follows the name {}", pin.path),
        }
    } else {
        world.reached.insert(if matches!(permit.wipe().cause, Cause::Release { .. }) {
            "release wipe"
        } else {
            "decided wipe"
        });
    }
    assert!(world.drives[drive].may_be_erased, "rule 4: nothing allows the wipe of drive {drive}: {permit:?}");
}

/// Data is beyond anyone's care once its PV, its record and the record's copy have all been taken away.
pub fn excuse_the_unknowable(world: &mut World) {
    let copy: Ledger = serde_json::from_str(&world.report.ledger).unwrap_or_default();
    for drive in 0..world.drives.len() {
        let stage = |ledger: &Ledger| {
            ledger
                .records
                .values()
                .find(|record| world.drive_of(&record.identity) == Some(drive))
                .map(|record| record.stage.clone())
        };
        let is_remembered =
            stage(&world.ledger).or_else(|| stage(&copy)).is_some_and(|stage| !matches!(stage, Stage::Ready { .. }));
        let has_volume =
            world.volumes.values().any(|pv| pv.drive == drive && pv.was_bound && !pv.volume.finalizers.is_empty());
        world.drives[drive].private &= is_remembered || has_volume;
    }
}

pub fn check_at_rest(world: &World) {
    let is_paused = |kind| world.owners.iter().any(|owner| owner.id.kind == kind && owner.is_unmanaged());
    for (name, pv) in &world.volumes {
        let drive = &world.drives[pv.drive];
        let reached = world.resolve(&pv.volume.path);
        assert!(reached.is_none_or(|reached| reached == pv.drive), "rule 3: {name} leads to a stranger");
        let entry =
            world.report.disks.iter().find(|disk| disk.volume.as_ref().is_some_and(|volume| volume.name == *name));
        let entry = entry.unwrap_or_else(|| panic!("{name} is not in the report"));
        assert!(
            reached.is_some() || entry.needs_attention || entry.state == DiskState::Wiping || pv.is_named,
            "{name} leads nowhere, and nothing says so"
        );
        if is_paused(pv.volume.owner().unwrap().0.kind) {
            continue;
        }
        match pv.volume.usage {
            Usage::Free => {
                assert!(drive.present && !drive.private, "{name} is on offer with {drive:?}");
                let volumes = world.volumes.values().filter(|other| other.drive == pv.drive);
                assert_eq!(volumes.count(), 1, "rule 2: {name} offers a disk that has another PV");
            }
            Usage::Released if pv.volume.is_deleted_on_release() && !drive.mounted && !pv.is_named => {
                assert!(entry.needs_attention, "rule 7: {name} stays released: {entry:?}");
            }
            _ => {}
        }
    }

    // Safety must not come from doing nothing.
    let mut rules = world.owners.iter().filter(|owner| owner.deleted.is_none()).flat_map(|owner| owner.rules());
    let takes_all = rules.any(|rule| matches!(&rule.selection, Selection::Filter(set) if set.max_count.is_none()));
    for drive in world
        .present()
        .map(|drive| &world.drives[drive])
        .filter(|drive| takes_all && drive.signature.is_none() && !drive.mounted)
    {
        let entry = world.report.disks.iter().find(|disk| disk.name == drive.name).unwrap();
        let has_excuse = entry.hold.is_some()
            || matches!(entry.verdict.reason, Reason::MayBeLostVolume | Reason::LinkedElsewhere)
            || is_paused(OwnerKind::LocalVolume);
        assert!(entry.volume.is_some() || has_excuse, "a blank disk is stranded: {entry:?}");
    }
}
