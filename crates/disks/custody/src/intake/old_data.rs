//! Lets a person have a disk erased that is skipped only for what it holds.

use lso_api::{Decision, HoldReport, Reason, names};
use lso_disk::Identity;

use super::{Intake, Judgement};
use crate::contents::Fingerprint;
use crate::machine::Seen;
use crate::publisher::Publisher;
use crate::record::Record;
use crate::stage::Content;
use crate::step::{Task, save};
use crate::survey::identity_of;
use crate::transition::Event;

impl<P: Publisher> Judgement<'_, P> {
    /// The decision that a disk without a record is open to. Its id stands for this disk with these very contents.
    pub fn wipe_on_request(&self, seen: &Seen) -> Option<HoldReport> {
        let is_idle =
            self.obstacles.iter().all(|it| it.reason == Reason::HasSignature || it.reason.is_out_of_service());
        let is_skipped = self.assignment.winner.is_none()
            && self.assignment.refused.iter().any(|(_, why)| why.reason == Reason::HasSignature);
        let probe = seen.probe().filter(|_| is_idle && is_skipped)?;
        let id = names::digest(&format!("{}/{probe:?}", identity_of(seen, &Identity::default())), 10);
        Some(HoldReport { id, decisions: vec![Decision::Wipe] })
    }
}

impl<P: Publisher> Intake<'_, '_, P> {
    /// Takes the disk in as held, under the id that was decided on. The wipe then passes every check of a held disk.
    pub fn hold_for_wipe(&mut self, seen: &Seen, judgement: &Judgement<P>) -> Option<Task<P>> {
        let HoldReport { id, .. } = judgement.wipe_on_request(seen)?;
        Decision::parse(self.view.observed.decisions.get(&id)?).filter(|decision| *decision == Decision::Wipe)?;
        let identity = identity_of(seen, &Identity::default());
        let found = Record::new(self.unique_id(&identity), identity, Content::Found);
        let held = found.after(Event::WipeRequested { hold: id });
        let record = Record { fingerprint: Some(Fingerprint::of(seen, seen.probe()?)), ..held };
        Some(Task { key: record.id.clone(), steps: vec![save(record)] })
    }
}
