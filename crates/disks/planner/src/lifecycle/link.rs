//! Keeps a PV's link leading to its disk and to no other, and its LocalVolumeDeviceLink true.

use lso_api::condition::{self, Condition, SYMLINK_RECREATE_ERROR};
use lso_api::volume::Volume;
use lso_api::{Finding, LinkPolicy, LocalVolumeDeviceLinkStatus, Reason};

use super::ManagedDisk;
use crate::record::Placement;
use crate::state::Seen;
use crate::step::{Step, Subject};
use crate::{links, manifest};

impl ManagedDisk<'_, '_> {
    /// The placement, if its link is where we may write.
    fn placement(&self) -> Option<&Placement> {
        self.record
            .placement
            .as_ref()
            .filter(|placement| links::class_of(&placement.link, &self.view.observed.settings.link_root).is_some())
    }

    fn policy(&self, volume: &Volume) -> LinkPolicy {
        self.view.observed.device_links.get(&volume.name).map(|link| link.policy).unwrap_or_default()
    }

    /// A link that leads to another disk, or that would lead to whichever disk next takes the name of a missing one.
    pub(super) fn misleading_link(&self) -> Option<String> {
        let (survey, link) = (&self.view.survey, &self.placement()?.link);
        self.view.observed.machine.links.get(link)?;
        let misleads = match self.whereabouts.likely() {
            Some(own) => survey.disk_at(link).is_some_and(|there| there.disk.name != own.disk.name),
            // An adopted PV whose disk we have yet to identify has only its link to go by.
            None => self.record.identity == self.stored.identity,
        };
        misleads.then(|| link.clone())
    }

    /// The steps that restore or retarget the link, or else why it does not lead to the disk.
    pub(super) fn restore_link(&self, volume: &Volume) -> (Vec<Step>, Option<Finding>) {
        let (Some(placement), Some(seen)) = (self.placement(), self.disk()) else { return (Vec::new(), None) };
        if self.view.observed.running_wipes.contains(&self.stored.id) {
            return (Vec::new(), None);
        }
        let (link, recorded) = (&placement.link, &placement.target);
        let present = self.view.observed.machine.links.get(link);
        let Some(target) = self.target(placement, seen, self.policy(volume)) else {
            let (name, identity) = (&seen.disk.name, &self.record.identity);
            let fix = format!(
                "The disk is {name} now; to follow it, set the policy of LocalVolumeDeviceLink {} \
                 to PreferredLinkTarget",
                volume.name
            );
            let problem = match self.stranger() {
                Some(other) => Reason::DiskSwapped.because(format!(
                    "expected the disk with {identity} at {recorded}, but found {} ({}). {fix}",
                    other.disk.name, other.disk.identity
                )),
                None => {
                    Reason::LinkBroken.because(format!("{recorded} no longer leads to the disk with {identity}. {fix}"))
                }
            };
            return (Vec::new(), Some(problem));
        };
        if present == Some(&target) {
            return (Vec::new(), None);
        }
        let news = if target == *recorded {
            Reason::SymlinkRecreated.because(format!("restored the link of {}, {link}, to {target}", volume.name))
        } else {
            Reason::PreferredSymlinkChanged
                .because(format!("the link of {} now leads to {target}, the same disk as {recorded} was", volume.name))
        };
        (vec![Step::Link { link: link.clone(), target }, Subject::owner_of(&self.record).tell(news)], None)
    }

    /// Where the link should lead. The disk's identity has been proven, so any of its names is safe; the policy says
    /// whether the user wants a by-id name exchanged for another.
    fn target(&self, placement: &Placement, seen: &Seen, policy: LinkPolicy) -> Option<String> {
        let (survey, disk, recorded) = (&self.view.survey, &seen.disk, &placement.target);
        let best = || Some(survey.best_target(disk, self.record.path.as_deref()));
        let link_works = self.view.observed.machine.links.get(&placement.link) == Some(recorded)
            && survey.leads_to(&placement.link, disk);
        let leads_here = link_works || survey.leads_to(recorded, disk);
        match survey.stable_paths(disk).first() {
            Some(preferred) if policy == LinkPolicy::PreferredLinkTarget => Some((*preferred).to_owned()),
            _ if leads_here && !survey.is_contested(recorded) => Some(recorded.clone()),
            // A name that two disks claim, or that a reboot may change, was never the user's choice to keep.
            _ if leads_here || !links::is_by_id(recorded) => best(),
            _ => None,
        }
    }

    pub(super) fn tend_device_link(&self, volume: &Volume) -> Option<Step> {
        let (view, placement) = (self.view, self.record.placement.as_ref()?);
        let owner = view.owner_of(&self.record);
        let known = view.observed.device_links.get(&volume.name);
        // The garbage collector would remove it again at once.
        if known.is_none() && owner.is_none_or(|owner| owner.deleted.is_some()) {
            return None;
        }
        let Some(known) = known else {
            return Some(Step::ApplyDeviceLink { manifest: manifest::device_link(view, &volume.name, owner) });
        };
        let old = known.status.clone().unwrap_or_default();
        let is_anothers = owner.is_some_and(|owner| known.owner_uid.as_ref().is_some_and(|uid| *uid != owner.uid));
        if is_anothers || !["", placement.link.as_str()].contains(&old.persistent_volume_symlink_path.as_str()) {
            return Some(Step::DeleteDeviceLink { name: volume.name.clone(), uid: known.uid.clone() });
        }

        // While the disk is away, the last status is the best guide to it.
        let seen = self.disk().filter(|_| !placement.target.is_empty())?;
        let mut valid: Vec<String> = view.survey.stable_paths(&seen.disk).into_iter().map(str::to_owned).collect();
        let preferred = valid.first().cloned();
        valid.sort();
        let failure =
            view.observed.failures.get(&self.stored.id).filter(|_| preferred.as_ref() != Some(&placement.target));
        let error = match (&preferred, failure) {
            _ if known.policy != LinkPolicy::PreferredLinkTarget => None,
            (None, _) if seen.disk.by_id.iter().any(|path| view.survey.is_contested(path)) => {
                Some(Reason::TargetAlreadyClaimed.because("another disk claims the same by-id names"))
            }
            (None, _) => Some(Reason::PreferredTargetNotFound.because("the disk has no by-id name")),
            (Some(_), failure) => failure.map(|failure| Reason::RenameSymlinkFailed.because(&failure.message)),
        };
        let mut conditions = Vec::from_iter(error.map(|error| Condition::new(SYMLINK_RECREATE_ERROR, true, &error)));
        condition::stamp(&mut conditions, &old.conditions, view.now);
        let status = LocalVolumeDeviceLinkStatus {
            current_link_target: placement.target.clone(),
            preferred_link_target: preferred,
            filesystem_uuid: seen.probe().map_or(old.filesystem_uuid.clone(), |probe| probe.uuid.clone()),
            persistent_volume_symlink_path: placement.link.clone(),
            valid_link_targets: valid,
            conditions,
        };
        (status != old).then(|| Step::WriteDeviceLinkStatus {
            name: volume.name.clone(),
            uid: known.uid.clone(),
            status: Box::new(status),
        })
    }
}
