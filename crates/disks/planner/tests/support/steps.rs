//! Steps that all succeed, and that the agent sees at once. The simulation, where neither holds, performs its own.

use lso_planner::{Snapshot, Step};

use crate::cluster::{apply_device_link, create_volume, patch_volume};

/// A wipe is left to the caller, as it ends in its own time.
pub fn perform(snapshot: &mut Snapshot, step: Step) {
    let (records, volumes) = (&mut snapshot.ledger.records, &mut snapshot.volumes);
    match step {
        Step::Save(record) => _ = records.insert(record.id.clone(), *record),
        Step::Drop { record } => _ = records.remove(&record),
        Step::Link { link, target } => _ = snapshot.machine.links.insert(link, target),
        Step::Unlink { link } => _ = snapshot.machine.links.remove(&link),
        Step::Offer { manifest, record } => {
            let volume = create_volume(&manifest, format!("{} at {}", record.id, snapshot.machine.now));
            records.insert(record.id.clone(), record.offered_as(&volume.uid));
            assert_eq!(volumes.insert(volume.name.clone(), volume), None);
        }
        Step::Patch(volume, patch) => patch_volume(volumes.get_mut(&volume.name).unwrap(), &patch),
        Step::Delete(volume) => volumes.get_mut(&volume.name).unwrap().deleting = true,
        Step::Lock { name } => _ = snapshot.locks.insert(name),
        Step::Unlock { name } => _ = snapshot.locks.remove(&name),
        Step::ApplyDeviceLink { manifest } => apply_device_link(&mut snapshot.device_links, &manifest),
        Step::WriteDeviceLinkStatus { name, status, .. } => {
            snapshot.device_links.get_mut(&name).unwrap().status = Some(*status)
        }
        Step::DeleteDeviceLink { name, .. } => _ = snapshot.device_links.remove(&name),
        Step::ClearDecision { hold } => _ = snapshot.decisions.remove(&hold),
        Step::Confirm(_) | Step::ConfirmAbsent { .. } | Step::ConfirmUnclaimed { .. } => {}
        Step::Wipe(_) | Step::Announce(_) => {}
    }
    volumes.retain(|_, volume| !volume.deleting || !volume.finalizers.is_empty());
}
