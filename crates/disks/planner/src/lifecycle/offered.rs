//! A disk whose PV no claim has had. Such a PV is withdrawn by deleting it, and its disk is never wiped.

use lso_api::names::annotation;
use lso_api::volume::{Usage, Volume};
use lso_api::{DiskState, Finding, Reason};

use super::{ManagedDisk, Outcome, unlink};
use crate::contents::Contents;
use crate::manifest;
use crate::needs::Needs;
use crate::record::Record;
use crate::stage::Content;
use crate::state::Seen;
use crate::step::{Step, Subject, save};
use crate::survey::unread;
use crate::transition::Event;

impl<'a> ManagedDisk<'_, 'a> {
    pub(super) fn offered(
        &self,
        volume: &Volume,
        content: Content,
        created_here: bool,
        needs: &mut Needs,
    ) -> Outcome<'a> {
        let now_holding = |content| self.record.after(Event::ContentSeen(content));
        let was_bound = volume.annotations.contains_key(annotation::BOUND_BY_CONTROLLER);
        match volume.usage {
            Usage::Bound => return Outcome::changing(vec![save(self.bound(volume))]),
            // Bound and released while we were away. Had it never been bound, a wipe would still erase nothing.
            Usage::Released if created_here && content == Content::Blank => {
                return Outcome::changing(vec![save(self.bound(volume))]);
            }
            Usage::Released => return self.confirmed(volume, self.hold(Reason::UnknownRelease)),
            Usage::Free if was_bound && content != Content::Kept => {
                return Outcome::changing(vec![save(now_holding(Content::Kept))]);
            }
            Usage::Free | Usage::Reserved => {}
        }
        if volume.deleting {
            return self.retire(volume, content, Step::Confirm(volume.into()), None);
        }
        if content == Content::Found && self.disk().and_then(Seen::probe).is_some_and(|probe| probe.is_blank()) {
            return Outcome::changing(vec![save(now_holding(Content::Blank))]);
        }
        if let Some(seen) = self.disk() {
            needs.attachments_since(self.view.observed.attachments.as_ref(), seen);
        }
        // Without our finalizer the PV would vanish before the record could say why.
        let objection = || match volume.usage {
            Usage::Free => self.not_ours(content).or_else(|| self.objection(volume, content, created_here)),
            _ => self.not_ours(content),
        };
        if manifest::has_finalizer(volume)
            && let Some(why) = objection()
        {
            return self.retire(volume, content, Step::Delete(volume.into()), Some(why));
        }
        // Nobody's data is at stake yet, unless a claim has taken the PV since we looked.
        if let Contents::Changed(now) = &self.contents
            && content != Content::Kept
        {
            return self.confirmed(volume, Record { fingerprint: Some(now.clone()), ..self.record.clone() });
        }
        let verdict = match volume.claim_name() {
            Some(claim) => format!("{} is reserved for {claim}", volume.name),
            None if content == Content::Blank => format!("{} is available", volume.name),
            None => format!("{} is available, with the data that the disk holds", volume.name),
        };
        self.upkeep(volume, Outcome::new(DiskState::Available, Reason::Provisioned.because(verdict)))
    }

    /// `proof` fails if a claim has taken the PV since we looked. After it, none can.
    fn retire(&self, volume: &Volume, content: Content, proof: Step, why: Option<Finding>) -> Outcome<'a> {
        let is_only_away = why.is_some() && self.absence().is_some();
        let next = match content {
            Content::Kept if !is_only_away => self.hold_if_changed().unwrap_or_else(|| self.hold(Reason::RetainedData)),
            _ => self.record.after(Event::Withdrawn),
        };
        let mut steps = vec![proof];
        steps.extend(unlink(self.view, self.stored));
        steps.push(save(next));
        steps.extend(why.map(|why| {
            let message = format!("{} is withdrawn and its disk left untouched: {}", volume.name, why.message);
            Subject::owner_of(&self.record).tell(Reason::VolumeWithdrawn.because(message))
        }));
        Outcome::changing(steps)
    }

    /// Why the disk is not what the PV was meant to offer, not even to a claim that it is reserved for.
    fn not_ours(&self, content: Content) -> Option<Finding> {
        let has_other_data = content == Content::Kept && matches!(self.contents, Contents::Changed(_));
        let changed = || Reason::ChangedWhileAway.because("it was written to while this node could not see it");
        self.other_drivers().or_else(|| has_other_data.then(changed))
    }

    /// Why the PV should not be on offer.
    fn objection(&self, volume: &Volume, content: Content, created_here: bool) -> Option<Finding> {
        let view = self.view;
        let owner = view.owner_of(&self.record);
        if owner.is_some_and(|owner| owner.deleted.is_some()) {
            return owner.map(|owner| Reason::NotSelected.because(format!("{} is being deleted", owner.id)));
        }
        if self.paused().is_some() {
            return None;
        }
        let Some(seen) = self.disk() else { return self.absence() };
        (view.rival_of(self.stored).map(|rival| Reason::SharedDisk.because(rival)))
            .or_else(|| self.interference(seen, content))
            .or_else(|| self.change_of_mind(volume, seen, created_here).map(|why| Reason::NotSelected.because(why)))
    }

    /// Someone else has begun to use the disk, or it has stopped answering.
    fn interference(&self, seen: &'a Seen, content: Content) -> Option<Finding> {
        let is_interference = |found: &Finding| match found.reason {
            Reason::HasSignature | Reason::HasPartitions => content == Content::Blank,
            // The last tenant may still be letting go of a disk that is offered with its data.
            Reason::Mounted | Reason::HasHolder | Reason::Busy => content != Content::Kept,
            _ => false,
        };
        let unreadable = unread(seen).filter(|why| why.reason == Reason::Unreadable && content != Content::Kept);
        self.view.survey.obstacles(seen, false).into_iter().find(is_interference).or(unreadable)
    }

    /// No rule asks for this PV any more. A PV that we adopted is given the benefit of any doubt.
    fn change_of_mind(&self, volume: &Volume, seen: &Seen, created_here: bool) -> Option<String> {
        let view = self.view;
        if view.is_adopting() || self.record.owner != self.stored.owner {
            return None;
        }
        let Some(own) = &view.own_match(self.stored) else { return Some("its owner no longer selects it".to_owned()) };
        let first =
            view.selections(&seen.disk, Some(self.stored)).into_iter().find_map(|(_, selection)| selection.ok());
        let named_by = first.filter(|first| first.path.is_some() && own.path.is_none() && !first.owner.is_unmanaged());
        let template = &own.rule.template;
        if volume.class != template.storage_class_name || volume.mode != template.volume_mode {
            Some("its class or volume mode has changed".to_owned())
        } else if view
            .observed
            .node
            .hostname()
            .is_some_and(|hostname| volume.hostname.as_deref().is_some_and(|old| old != hostname))
        {
            Some("the node's hostname label has changed".to_owned())
        } else if created_here && volume.fs_type != manifest::fs_type(own) {
            Some("its fsType has changed".to_owned())
        } else if crate::links::class_of(&volume.path, &view.observed.settings.link_root).is_none() {
            Some("the link root has changed".to_owned())
        } else {
            named_by.filter(|_| created_here).map(|first| format!("{} names it by its path", first.owner.id))
        }
    }
}
