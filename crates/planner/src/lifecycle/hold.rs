//! Disks that wait for a person: held ones, and those that a PV has lost.

use lso_api::volume::{Usage, Volume};
use lso_api::{Decision, DiskState, HoldReport, Reason, names};
use lso_disk::Identity;

use super::{Case, Outcome};
use crate::needs::Needs;
use crate::record::{Content, Hold, Record, Stage};
use crate::step::{Step, save};
use crate::survey::{Whereabouts, identity_of};

impl<'a> Case<'_, 'a> {
    pub(super) fn held(&self, hold: &Hold, needs: &mut Needs) -> Outcome<'a> {
        if let Some(volume) = self.volume {
            let claim = volume.claim.as_ref().map(|claim| claim.uid.clone());
            match volume.usage {
                Usage::Bound => return self.confirmed(volume, self.bound(volume)),
                // Another tenant may have come and gone unseen, and no decision made so far was about its data.
                Usage::Released if claim != hold.claim => {
                    let id = names::digest(&format!("{}/{claim:?}", hold.id), 10);
                    return self.confirmed(volume, self.record.with(Stage::Held(Hold { id, claim, ..hold.clone() })));
                }
                _ if volume.deleting => return Outcome::changing(self.let_go(volume)),
                // An admin has cleared or replaced the claimRef, and so offers the data.
                Usage::Free | Usage::Reserved => {
                    let again =
                        Stage::Offered { content: Content::Kept, volume: volume.uid.clone(), created_here: false };
                    return self.confirmed(volume, self.record.with(again));
                }
                Usage::Released => {}
            }
        } else if self.record.placement.is_some() {
            return self.part();
        }
        if !hold.signed && self.has_signature() == Some(true) {
            return Outcome::changing(vec![save(self.record.with(Stage::Held(Hold { signed: true, ..hold.clone() })))]);
        }

        let decisions = match self.whereabouts {
            Whereabouts::At(_) if self.view.rival_of(self.stored).is_none() => vec![Decision::Wipe, Decision::Keep],
            Whereabouts::Unconfirmed(..) => Vec::new(),
            _ => vec![Decision::Forget],
        };
        let report = HoldReport { id: hold.id.clone(), decisions };
        let mut waiting = self.describe(hold, &report);
        match (self.decision(&report), self.volume, self.disk()) {
            // The PV goes first. The hold outlives it, and the decision then applies.
            (Some(_), Some(volume), _) => {
                waiting.steps =
                    vec![Step::ConfirmUnclaimed { volume: volume.name.clone() }, Step::Delete(volume.into())]
            }
            (None, Some(volume), _) => return self.upkeep(volume, waiting),
            (Some(Decision::Wipe), None, Some(seen)) => match self.wipe_by_decision(hold, seen, needs) {
                Ok(erasing) => return erasing,
                Err(why) => waiting.verdict.message = format!("it will be erased, but not yet: {}", why.message),
            },
            (Some(Decision::Keep), None, _) => {
                return Outcome::changing(vec![save(Record { owner: None, ..self.freed(Content::Kept) })]);
            }
            (Some(_), None, _) => return Outcome::changing(vec![Step::Drop { record: self.stored.id.clone() }]),
            (None, None, _) if self.record.identity == Identity::default() => {
                return Outcome::changing(vec![Step::Drop { record: self.stored.id.clone() }]);
            }
            (None, None, _) if self.is_erased_by_hand(hold, needs) => {
                return Outcome::changing(vec![save(self.freed(Content::Blank))]);
            }
            (None, None, _) => {
                waiting.steps.extend(self.view.missing_lock(&self.record.identity).map(|name| Step::Lock { name }))
            }
        }
        waiting
    }

    fn freed(&self, content: Content) -> Record {
        self.record.with(Stage::Ready { content, volume: None })
    }

    /// A raw volume may hold data and no signature, so only a signature that was there and has gone counts.
    fn is_erased_by_hand(&self, hold: &Hold, needs: &mut Needs) -> bool {
        self.disk().is_some_and(|seen| {
            let looks_erased = hold.signed && seen.probe().is_some_and(|probe| probe.is_blank() && !probe.busy);
            looks_erased && self.view.survey.uses(&seen.disk).is_empty() && needs.fresh(seen, self.view.now).is_some()
        })
    }

    fn describe(&self, hold: &Hold, report: &HoldReport) -> Outcome<'a> {
        let why = match hold.reason {
            Reason::RetainedData => "its PV is gone and it still holds the tenant's data".to_owned(),
            Reason::VolumeVanished => "its PV disappeared unseen, so it may hold a tenant's data".to_owned(),
            Reason::UnknownRelease => "its PV is released, but this node never saw it bound".to_owned(),
            Reason::WipeInterrupted => "its wipe was called off, and part of the data may be gone".to_owned(),
            Reason::SharedDisk => self.view.rival_of(self.stored).unwrap_or("it was shared with another PV".to_owned()),
            _ => "this node's record of it was lost, so it may hold a tenant's data".to_owned(),
        };
        let outcome = match self.absence() {
            // The old disk of a replacement is nobody's chore.
            Some(absence) => {
                let verdict = absence.reason.because(format!(
                    "{}. It is held if it returns{}",
                    absence.message,
                    self.instructions(report)
                ));
                Outcome { needs_attention: self.volume.is_some(), ..Outcome::new(DiskState::Missing, verdict) }
            }
            None => {
                Outcome::problem(DiskState::Held, hold.reason.because(format!("{why}{}", self.instructions(report))))
            }
        };
        Outcome { hold: Some(report.clone()), ..outcome }
    }

    /// Tends a used PV, and offers the decisions that there are if it has lost its disk.
    pub(super) fn unless_lost(&self, volume: &Volume, standing: Outcome<'a>) -> Outcome<'a> {
        if !matches!(self.whereabouts, Whereabouts::Gone) {
            return self.upkeep(volume, standing);
        }
        let is_nobodys = |seen: &&crate::Seen| self.view.record_of(&seen.disk).is_none() && seen.reading.is_some();
        let stranger = self.stranger().filter(is_nobodys).map(|seen| identity_of(seen, &Identity::default()));
        let decisions = [
            stranger.is_some().then_some(Decision::Keep),
            (volume.usage == Usage::Released).then_some(Decision::Forget),
        ];
        // Names both disks, so that a decision cannot come to apply to a third.
        let id = names::digest(
            &format!("{}/{}/{}", volume.uid, self.record.identity, stranger.clone().unwrap_or_default()),
            10,
        );
        let report = HoldReport { id, decisions: decisions.into_iter().flatten().collect() };
        match (self.decision(&report), stranger) {
            // Its data was never this tenant's for sure, so a release that has already happened does not erase it.
            (Some(Decision::Keep), Some(identity)) if volume.usage == Usage::Released => {
                self.confirmed(volume, Record { identity, ..self.hold(Reason::UnknownRelease) })
            }
            (Some(Decision::Keep), Some(identity)) => {
                self.confirmed(volume, Record { identity, ..self.record.clone() })
            }
            (Some(_), _) => Outcome::changing(vec![Step::Delete(volume.into())]),
            (None, _) => {
                let mut outcome = self.upkeep(volume, standing);
                outcome.verdict.message += &self.instructions(&report);
                Outcome { hold: Some(report).filter(|report| !report.decisions.is_empty()), ..outcome }
            }
        }
    }

    fn decision(&self, report: &HoldReport) -> Option<Decision> {
        Decision::parse(self.view.snapshot.decisions.get(&report.id)?)
            .filter(|decision| report.decisions.contains(decision))
    }

    fn instructions(&self, report: &HoldReport) -> String {
        let snapshot = self.view.snapshot;
        let mistake = snapshot.decisions.get(&report.id).filter(|_| self.decision(report).is_none());
        let mut text = mistake.map(|value| format!(". The decision {value:?} does not apply")).unwrap_or_default();
        for decision in &report.decisions {
            let purpose = match decision {
                Decision::Wipe => "erase it",
                Decision::Keep if self.disk().is_some() => "offer it as it is",
                Decision::Keep => "take the disk that is there for the right one",
                Decision::Forget => "forget it",
            };
            text += &format!(
                ". To {purpose}: {}",
                decision.command(&snapshot.settings.namespace, &snapshot.node.name, &report.id)
            );
        }
        text
    }
}
