//! The promises of a pool, judged by what is true rather than by what the agent knows.

use lso_api::LocalVolumePoolNodeStatus;
use lso_api::volume::Usage;
use lso_pools_plan::{Claim, PoolVolume, VolumeRecord};

use crate::moves;
use crate::world::{DISK_SIZE, DISKS, MIB, World, disk_of, node_of};

/// What the agent leaves free on a disk of this size.
const KEPT_FREE: u64 = 8 * MIB;

pub fn check_offer(world: &mut World, volume: &PoolVolume) {
    let (id, claim) = (&volume.handle, volume.claim.as_ref().unwrap());
    assert_eq!(world.all_volumes().iter().filter(|other| other.handle == *id).count(), 1, "{id} is handed out twice");
    let image = &world.images[id];
    assert!(
        world.versions.contains_key(id) && image.length >= volume.capacity,
        "{id} is offered unfinished: {image:?}"
    );
    if let Some(promise) = world.promises.get(id) {
        assert!(promise.heirs.contains(&claim.name), "the data of {id} is offered to {}", claim.name);
        world.reached.extend((!world.move_sources.contains_key(id)).then_some("kept"));
    }
}

/// The agent's deletion of a PV is its last live check of a release.
pub fn check_deletion(world: &mut World, volume: &PoolVolume) {
    assert!(volume.usage == Usage::Released && volume.deleted_on_release, "the agent deletes {volume:?}");
    // Only a restored PV that has never had a claim of this cluster proves nothing.
    if let Some(promise) = world.promises.get_mut(&volume.handle) {
        promise.may_be_erased |= !volume.uid.starts_with("restored");
    }
}

pub fn check_erasure(world: &mut World, id: &str) {
    moves::rules::check_erasure(world, id);
    let is_its = |handle: &String| world.current_id(handle) == id;
    let is_bound = world.all_volumes().iter().any(|volume| volume.handle == id && volume.usage == Usage::Bound);
    assert!(!is_bound, "{id} is erased while it is bound");
    // Someone who deletes a PV past its finalizer, or orders a wipe, has said otherwise.
    let has_object = world.all_volumes().iter().any(|it| it.handle == id && !it.uid.starts_with("restored"))
        || world.contents.values().any(|it| it.snapshot_handle.iter().any(is_its));
    let is_source_of = |claim: &&Claim| {
        claim.volume.is_none() && world.asked.get(&claim.volume_name()).is_some_and(|(it, _)| is_its(it))
    };
    let waiting = world.claims.values().find(is_source_of).filter(|_| has_object);
    assert!(waiting.is_none(), "{id} is erased while {waiting:?} waits for a copy of it");
    let mut contents = world.contents.values().filter(|content| content.snapshot_handle.iter().any(is_its));
    let is_released = contents.any(|content| content.is_released && content.deleted_with_it);
    if let Some(promise) = world.promises.get_mut(id) {
        // A pod can leave only zeros, and an old record then rightly passes for that of an unused volume.
        let is_blank = world.records[id].1.is_unused() && world.images.get(id).is_some_and(|it| it.contents == [0; 6]);
        promise.may_be_erased |= is_released || is_blank;
        assert!(promise.may_be_erased, "{id} is erased, and nobody has said so");
        world.reached.insert("erased data");
    }
}

/// `record` has just been saved over `before`.
pub fn check_record(world: &mut World, before: Option<&VolumeRecord>, record: &VolumeRecord) {
    if before.is_none() && world.is_undisturbed {
        check_promises_fit(world, disk_of(world.records[&record.id].0));
    }
    moves::rules::check_record(world, before, record);
    if record.is_complete() && before.is_none_or(VolumeRecord::is_filling) {
        check_complete(world, record);
    }
}

/// Jobs that run side by side must not promise the same space.
fn check_promises_fit(world: &World, disk: usize) {
    let records = world.records.iter().filter(|(_, (store, record))| disk_of(*store) == disk && record.is_reserved);
    let is_erased = |id: &String, record: &VolumeRecord| !record.is_filling() && !world.images.contains_key(id);
    let promised: u64 = records.filter(|(id, (_, it))| !is_erased(id, it)).map(|(_, (_, it))| it.request.size).sum();
    assert!(promised <= DISK_SIZE - KEPT_FREE, "{promised} bytes of disk {disk} are promised");
}

/// It holds zeros, or what its source held at one instant since it was asked for.
fn check_complete(world: &mut World, record: &VolumeRecord) {
    let (id, image) = (&record.id, &world.images[&record.id]);
    assert_eq!(image.contents, image.durable, "{id} is complete before it is durable");
    match &record.request.source {
        None if let Some(snapshot) = &record.request.from_backup => {
            assert_eq!(image.contents, world.backups.contents[snapshot], "{id} differs from its backup");
            world.reached.insert("restored backup");
        }
        None => assert_eq!(image.contents, [0; 6], "the new volume {id} does not read as zeros"),
        Some(source) => {
            let asked = world
                .asked
                .get(&record.request.name)
                .filter(|(asked, _)| world.current_id(asked) == world.current_id(source));
            let versions = &world.versions[world.current_id(source)][asked.map_or(0, |(_, version)| *version)..];
            assert!(versions.contains(&image.contents), "{id} holds {:?}, which {source} never held", image.contents);
            world.reached.insert(if source.starts_with("snapcontent") { "restore" } else { "clone" });
        }
    }
    world.versions.insert(id.clone(), vec![image.contents]);
}

pub fn check_snapshot(world: &mut World, handle: &str) {
    let id = &world.current_id(handle).to_owned();
    assert_eq!(world.versions[id], [world.images[id].contents], "the snapshot {id} has changed");
    world.promises.entry(id.into()).or_default();
}

pub fn check_what_a_pod_reads(world: &World, claim: &Claim, id: &str) {
    let is_heir = world.promises.get(id).is_none_or(|promise| promise.heirs.contains(&claim.id.name));
    assert!(is_heir, "{} reads another's data in {id}", claim.id.name);
    assert_eq!(Some(&world.images[id].contents), world.versions[id].last(), "{id} has lost its last write");
}

pub fn check_at_rest(world: &mut World) {
    assert!(world.paused.is_empty() && world.trackers.is_empty(), "a transfer has not ended");
    for (id, _) in world.promises.iter().filter(|(_, promise)| !promise.may_be_erased) {
        assert_eq!(world.images.get(id).map(|it| &it.contents), world.versions[id].last(), "{id} is lost");
    }
    (0..world.nodes.len()).for_each(|node| check_space(world, node));
    if world.plant.is_none() && world.disks.iter().all(|disk| !disk.is_unmounted) {
        // No two nodes have an id or an object in common.
        let mut report = LocalVolumePoolNodeStatus::default();
        for node in &world.nodes {
            report.volumes.extend_from_slice(&node.report.volumes);
            report.pending.extend_from_slice(&node.report.pending);
        }
        moves::rules::check_at_rest(world, &report);
        check_nothing_is_leaked(world, &report);
        check_claims_are_served(world, &report);
    }
}

fn check_nothing_is_leaked(world: &mut World, report: &LocalVolumePoolNodeStatus) {
    for id in Vec::from_iter(
        world.records.iter().filter(|(_, (store, _))| world.is_mounted(*store)).map(|(id, _)| id.clone()),
    ) {
        if world.records[&id].1.request.for_backup.as_ref().is_some_and(|uid| world.backups.is_unfinished(uid)) {
            continue;
        }
        // A transfer that is left at rest has been shown to say what it waits for.
        if world.records[&id].1.is_filling() && world.transfers.values().any(|it| it.volume_to(&id).is_some()) {
            continue;
        }
        let entry = report.volumes.iter().find(|entry| entry.id == id);
        let entry = entry.unwrap_or_else(|| panic!("{id} takes space, and is not in the report"));
        assert!(entry.object.is_some() || entry.hold.is_some(), "{id} has no object, and waits for no decision");
        world.reached.extend(entry.hold.as_ref().map(|_| "hold"));
    }
    for volume in world.all_volumes() {
        if report.volumes.iter().any(|entry| entry.id == volume.handle && entry.kept.is_some()) {
            assert!(
                report.pending.iter().any(|it| it.problem.is_some())
                    || world.claims.values().any(|it| it.volume.is_none())
            );
            world.reached.insert("source kept");
            continue;
        }
        assert!(!volume.is_due() || volume.problem.is_some(), "{} stays released, and nothing says why", volume.name);
        assert!(!volume.deleting || volume.usage != Usage::Released, "{} does not go", volume.name);
    }
    for content in world.contents.values() {
        // A controller that has yet to see the deletion may begin a copy for a later claim, which then counts as waiting.
        let mut copied = world.transfers.values().filter(|it| it.is_clone()).map(|it| &it.volumes[0].source_id);
        let is_awaited = world.claims.values().any(|claim| claim.outlived_snapshot_of(content))
            || copied.any(|id| content.snapshot_handle.as_ref() == Some(id));
        assert!(!content.is_released || is_awaited, "{} does not go", content.name);
        let is_reported = report.pending.iter().any(|it| it.object == content.name && it.problem.is_some());
        assert!(content.is_ready || (content.error.is_some() && is_reported), "{} waits in silence", content.name);
    }
}

fn check_claims_are_served(world: &mut World, report: &LocalVolumePoolNodeStatus) {
    for claim in Vec::from_iter(world.claims.values().cloned()) {
        match world.volume_of(&claim) {
            Some(volume) => {
                assert!(volume.capacity >= claim.size || volume.problem.is_some(), "{} has not grown", volume.name);
                assert!(
                    world.images[&volume.handle].length >= volume.capacity,
                    "{} is smaller than it says",
                    volume.name
                );
                world.reached.extend((![2, 6, 12, 20].contains(&(volume.capacity / MIB))).then_some("expansion"));
            }
            None if claim.volume.is_none()
                && claim.selected_node.is_some()
                && claim.source.is_none()
                && claim.backup.is_none() =>
            {
                assert!(world.volumes.contains_key(&claim.volume_name()), "{claim:?} is neither served nor sent back");
            }
            None if claim.volume.is_none() && claim.selected_node.is_some() => {
                let is_reported = report.pending.iter().any(|it| it.object == claim.volume_name());
                let is_reported = is_reported || moves::rules::is_reported_by_controller(world, &claim);
                assert!(is_reported || world.volumes.contains_key(&claim.volume_name()), "{claim:?} waits in silence");
            }
            None => {}
        }
    }
}

fn check_space(world: &World, node: usize) {
    let mut room = 0;
    for disk in (node * DISKS.len()..(node + 1) * DISKS.len()).filter(|disk| !world.disks[*disk].is_unmounted) {
        let images = world.images.iter().filter(|(_, image)| disk_of(image.store) == disk);
        let mut promised = world.disks[disk].neighbours;
        for (id, image) in images {
            let is_reserved = world.records[id].1.is_reserved;
            let lacks = image.length.saturating_sub(image.allocated);
            let needs_it = world.all_volumes().iter().any(|it| it.handle == *id && it.usage == Usage::Bound);
            assert!(!(is_reserved && needs_it) || lacks == 0 || lacks > world.available(disk), "{id} is not reserved");
            promised += if is_reserved {
                image.length
            } else {
                image.allocated.max(image.length / u64::from(world.overcommit_ratio))
            };
        }
        // A snapshot that has no data yet keeps its promise while its backup waits for the repository.
        for (id, (store, record)) in &world.records {
            let is_awaited = record.request.for_backup.is_some() && record.is_filling() && record.is_reserved;
            if is_awaited && disk_of(*store) == disk && !world.images.contains_key(id) {
                promised += record.request.size;
            }
        }
        room += (DISK_SIZE - KEPT_FREE).saturating_sub(promised);
    }
    let free = world.nodes[node].report.pools[0].free;
    assert!(free <= room, "{free} bytes are said to be free, but only {room} are not promised");
    let mut own = world.records.values().filter(|(store, _)| node_of(*store) == node);
    let is_exact = own.all(|(_, it)| it.is_reserved);
    assert!(!is_exact || room - free < 2 * MIB, "{room} bytes are not promised, but only {free} are said to be free");
}
