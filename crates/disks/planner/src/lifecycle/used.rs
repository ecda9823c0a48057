//! A disk that a tenant has, or has had.

use lso_api::volume::{Usage, Volume};
use lso_api::{DiskState, Reason, VolumeMode};

use super::{ManagedDisk, Outcome};
use crate::contents::Contents;
use crate::manifest;
use crate::needs::Needs;
use crate::step::{Subject, save};
use crate::survey::{Whereabouts, is_usable};
use crate::transition::Event;

impl<'a> ManagedDisk<'_, 'a> {
    pub(super) fn used(&self, volume: &Volume, released: bool, had_signature: bool, needs: &mut Needs) -> Outcome<'a> {
        let claim = volume.claim_name().unwrap_or_default();
        let outcome = match volume.usage {
            Usage::Bound if released => return self.confirmed(volume, self.bound(volume)),
            // Clearing the claimRef is how an admin offers a volume again with its data.
            Usage::Free => return self.offered_with_data(volume),
            Usage::Reserved if volume.deleting => return self.confirmed(volume, self.hold(Reason::RetainedData)),
            Usage::Bound if self.has_signature() == Some(!had_signature) => {
                return Outcome::changing(vec![save(self.record.after(Event::SignatureSeen(!had_signature)))]);
            }
            Usage::Bound | Usage::Reserved => {
                let mut message = format!("{} is bound to {claim}", volume.name);
                if matches!(self.contents, Contents::Changed(_)) {
                    message += ". It was written to while this node could not see it, so a release will not erase it";
                }
                Outcome::new(DiskState::Bound, Reason::Bound.because(message))
            }
            Usage::Released if volume.is_deleted_on_release() => match self.whereabouts {
                // The old disk of a replacement. Should it come back, nobody can say what it has been through.
                _ if volume.deleting && self.is_beyond_reach() => {
                    return self.confirmed(volume, self.hold(Reason::RetainedData));
                }
                Whereabouts::At(seen) if manifest::has_finalizer(volume) || volume.deleting => {
                    match self.release(volume, seen, needs) {
                        Ok(erasing) => return erasing,
                        Err(waiting) => *waiting,
                    }
                }
                Whereabouts::Unconfirmed(_, why) => Outcome::new(DiskState::Released, why.clone()),
                _ => Outcome::new(DiskState::Released, Reason::Provisioning.because("it is about to be erased")),
            },
            Usage::Released => match self.retain(volume, released, had_signature, needs) {
                Some(moving_on) => return moving_on,
                None => Outcome::new(
                    DiskState::Released,
                    Reason::Retained.because(format!("{} keeps the data of {claim}", volume.name)),
                ),
            },
        };
        self.unless_lost(volume, outcome)
    }

    /// Whether the disk is gone, dead, or cannot be told from another.
    fn is_beyond_reach(&self) -> bool {
        self.whereabouts.likely().is_none_or(|seen| !is_usable(&seen.disk))
    }

    /// Under `Retain`, an admin may erase the disk by hand at any time from the release on. To know that for what it
    /// is, we must first have seen what the tenant left.
    fn retain(&self, volume: &Volume, released: bool, had_signature: bool, needs: &mut Needs) -> Option<Outcome<'a>> {
        if let Some(seen) = self.disk().filter(|seen| !released && is_usable(&seen.disk))
            && needs.fresh(seen, self.view.now).is_none()
        {
            return Some(Outcome::changing(Vec::new()));
        }
        // A filesystem volume's tenant has written nothing but what is in its filesystem.
        let is_only_a_filesystem = volume.mode == VolumeMode::Filesystem && !self.record.has_earlier_data;
        let has_signature = is_only_a_filesystem || self.has_signature() == Some(true);
        if !released || (has_signature && !had_signature) {
            let mut steps = vec![save(self.record.after(Event::Retained { has_signature }))];
            if !released && volume.reclaim_policy == "Recycle" {
                let unsupported =
                    Reason::VolumeUnsupportedReclaimPolicy.because("Recycle is not supported, so the data is retained");
                steps.push(Subject::volume(volume).warn(unsupported));
            }
            return Some(Outcome::changing(steps));
        }
        volume.deleting.then(|| self.confirmed(volume, self.hold(Reason::RetainedData)))
    }

    /// `None` also while a wipe winds down: the last reading is from before it.
    pub(super) fn has_signature(&self) -> Option<bool> {
        let seen = self.disk().filter(|_| !self.view.observed.running_wipes.contains(&self.stored.id))?;
        Some(!seen.probe()?.is_blank())
    }
}
