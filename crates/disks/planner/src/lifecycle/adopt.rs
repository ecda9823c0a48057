//! PVs that appear or disappear without our doing: upstream's, restored ones, and those deleted by force.

use lso_api::names::annotation;
use lso_api::owner::OwnerKind;
use lso_api::volume::{Usage, Volume};
use lso_api::{DiskState, Reason, WipePolicy};
use lso_disk::Identity;

use super::{ManagedDisk, Outcome, unlink, vacate};
use crate::intake::Intake;
use crate::manifest;
use crate::record::{Placement, Record};
use crate::stage::{Content, Stage};
use crate::state::Seen;
use crate::step::{Step, Task, save};
use crate::survey::identity_of;
use crate::transition::Event;
use crate::view::View;

/// Gives a PV its record, in place: the PV is not recreated, and its disk is not touched.
pub fn adopt(view: &View, volume: &Volume, intake: &mut Intake) -> Task {
    let observed = view.observed;
    let seen = disk_of(view, volume, None);
    let identity = manifest::identity(volume).or_else(|| seen.map(|seen| identity_of(seen, &Identity::default())));
    let identity = identity.unwrap_or_default();
    let owner = volume.owner().map(|(owner, _)| owner);
    let is_listed = owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::LocalVolume);

    let disk = view.survey.locate(&identity, false).likely();
    let is_same_disk = |record: &Record| {
        record.identity.matches(&identity) || disk.is_some_and(|seen| view.whereabouts(record).is(&seen.disk))
    };
    let known = observed.ledger.records.values().find(|record| record.placement.is_none() && is_same_disk(record));
    let mut record = known.cloned().unwrap_or_else(|| {
        let content = if is_listed || !volume.is_deleted_on_release() { Content::Found } else { Content::Blank };
        Record { adopted: true, ..Record::new(intake.unique_id(&identity), identity.clone(), content) }
    });
    let recorded_target = || observed.leads_to_disk_of(volume).into_iter().nth(1);
    let target = observed.machine.links.get(&volume.path).cloned().or_else(recorded_target).unwrap_or_default();
    record.placement =
        Some(Placement { volume: volume.name.clone(), class: volume.class.clone(), link: volume.path.clone(), target });
    record.owner = owner;
    // Upstream never refreshes the kernel name, so it tells which disk a path like /dev/sdb meant at the time.
    let kernel_path =
        || volume.annotation_or_label(annotation::DEVICE_NAME).filter(|_| is_listed).map(|name| format!("/dev/{name}"));
    record.path = volume.annotations.get(annotation::DEVICE_PATH).cloned().or_else(kernel_path);
    if volume.annotations.get(annotation::WIPE_POLICY) == Some(&WipePolicy::Zero.to_string()) {
        record.wipe_policy = WipePolicy::Zero;
    }
    Task { key: record.id.clone(), steps: join(view, &record, volume) }
}

/// The disk of a PV that records no identity: the one that its link resolves to.
pub fn disk_of<'a>(view: &View<'a>, volume: &Volume, placement: Option<&Placement>) -> Option<&'a Seen> {
    let mut paths = view.observed.leads_to_disk_of(volume);
    paths.extend(placement.map(|placement| placement.target.clone()).filter(|target| crate::links::is_by_id(target)));
    paths.iter().find_map(|path| view.survey.disk_at(path))
}

/// Makes `volume` the record's PV, though the record has never seen it.
fn join(view: &View, record: &Record, volume: &Volume) -> Vec<Step> {
    let uid = volume.uid.as_str();
    let offered = |content| record.after(Event::OfferedByOthers { volume: uid, content });
    let hold = |reason| record.after(Event::Doubt { reason, volume: Some(uid), now: view.now });
    let next = match (volume.usage, record.stage.content()) {
        (Usage::Bound, _) => record.after(Event::Bound { volume: uid }),
        (Usage::Released, _) => hold(Reason::UnknownRelease),
        // Someone has set it aside for a claim, as one does to get at the data.
        (Usage::Reserved, None) => offered(Content::Kept),
        (_, Some(_)) if volume.annotations.contains_key(annotation::BOUND_BY_CONTROLLER) => offered(Content::Kept),
        (_, Some(content)) => offered(content),
        // It offers, to anyone, a disk that is not clean.
        (Usage::Free, None) => {
            let unlink = unlink(view, record);
            return [Step::Delete(volume.into())]
                .into_iter()
                .chain(unlink)
                .chain([save(hold(Reason::VolumeVanished))])
                .collect();
        }
    };
    vec![Step::Confirm(volume.into()), save(next)]
}

impl<'a> ManagedDisk<'_, 'a> {
    /// A PV has the record's name, and is not the one that the record knows.
    pub(super) fn other_volume_appeared(&self, volume: &Volume) -> Outcome<'a> {
        let is_for_this_disk = manifest::identity(volume).is_none_or(|identity| {
            identity.matches(&self.stored.identity)
                || self
                    .view
                    .survey
                    .locate(&identity, false)
                    .likely()
                    .is_some_and(|seen| self.whereabouts.is(&seen.disk))
        });
        if is_for_this_disk && self.record.placement.as_ref().is_some_and(|placement| placement.link == volume.path) {
            return Outcome::changing(join(self.view, &self.without_volume(), volume));
        }
        let mut steps = vec![Step::Confirm(volume.into())];
        steps.extend(unlink(self.view, self.stored));
        steps.push(save(Record { placement: None, ..self.without_volume() }));
        Outcome::changing(steps)
    }

    /// The PV that the record knows is gone.
    pub(super) fn volume_gone(&self) -> Outcome<'a> {
        let named =
            self.stored.placement.as_ref().and_then(|placement| self.view.observed.volumes.get(&placement.volume));
        if let Some(volume) = named.filter(|volume| self.stored.stage.volume() == Some(&volume.uid)) {
            let message =
                format!("{} was made under another node name or namespace, so it is left as it is", volume.name);
            return Outcome::problem(DiskState::InUse, Reason::LinkedElsewhere.because(message));
        }
        let next = self.without_volume();
        if matches!(self.stored.stage, Stage::Ready { .. }) {
            return Outcome::changing(vec![save(next)]);
        }
        // A disk that is to be offered again keeps its name.
        let placement = next.placement.clone().filter(|_| !matches!(next.stage, Stage::Held(_)));
        let mut steps = vacate(self.view, self.stored);
        steps.push(save(Record { placement, ..next }));
        Outcome { may_wipe: matches!(self.stored.stage, Stage::Wiping(_)), ..Outcome::changing(steps) }
    }

    fn without_volume(&self) -> Record {
        let went_unused =
            self.record.stage.volume().is_some_and(|uid| self.view.observed.withdrawn_volumes.contains(uid));
        self.record.after(Event::VolumeGone { went_unused, now: self.view.now })
    }
}
