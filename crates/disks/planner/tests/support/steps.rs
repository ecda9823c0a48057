//! Steps that all succeed, and that the agent sees at once. The simulation, where neither holds, performs its own.

use lso_planner::{Event, NodeState, Step};

use crate::cluster::{apply_device_link, create_volume, patch_volume};

/// A wipe is left to the caller, as it ends in its own time.
pub fn perform(observed: &mut NodeState, step: Step) {
    let (records, volumes) = (&mut observed.ledger.records, &mut observed.volumes);
    match step {
        Step::Save(record) => _ = records.insert(record.id.clone(), *record),
        Step::Drop { record } => _ = records.remove(&record),
        Step::Link { link, target } => _ = observed.machine.links.insert(link, target),
        Step::Unlink { link } => _ = observed.machine.links.remove(&link),
        Step::Offer { manifest, record } => {
            let volume = create_volume(&manifest, format!("{} at {}", record.id, observed.machine.now));
            records.insert(record.id.clone(), record.after(Event::VolumeCreated { volume: &volume.uid }));
            assert_eq!(volumes.insert(volume.name.clone(), volume), None);
        }
        Step::Patch(volume, patch) => patch_volume(volumes.get_mut(&volume.name).unwrap(), &patch),
        Step::Delete(volume) => volumes.get_mut(&volume.name).unwrap().deleting = true,
        Step::Lock { name } => _ = observed.locks.insert(name),
        Step::Unlock { name } => _ = observed.locks.remove(&name),
        Step::ApplyDeviceLink { manifest } => apply_device_link(&mut observed.device_links, &manifest),
        Step::WriteDeviceLinkStatus { name, status, .. } => {
            observed.device_links.get_mut(&name).unwrap().status = Some(*status)
        }
        Step::DeleteDeviceLink { name, .. } => _ = observed.device_links.remove(&name),
        Step::ClearDecision { hold } => _ = observed.decisions.remove(&hold),
        Step::Confirm(_) | Step::ConfirmAbsent { .. } | Step::ConfirmUnclaimed { .. } => {}
        Step::Wipe(_) | Step::Announce(_) => {}
    }
    volumes.retain(|_, volume| !volume.deleting || !volume.finalizers.is_empty());
}
