//! Offers disks that have no PV: new ones, and ours once they are clean.

mod objections;
mod take;

use std::collections::{BTreeMap, BTreeSet};

use lso_api::Finding;
use lso_disk::Identity;

use crate::assign::{Assignment, Match, assign};
use crate::needs::Needs;
use crate::record::Record;
use crate::snapshot::Seen;
use crate::step::Task;
use crate::view::{View, lock_name};

/// Few enough that each claim's probe is still fresh when its turn comes.
const CLAIMS_PER_PASS: usize = 32;

/// The verdict on a disk that has no PV.
pub struct Claim<'a> {
    pub obstacles: Vec<Finding>,
    pub assignment: Assignment<'a>,
    /// `None` also while the winner waits for a fresh look at the disk.
    pub task: Option<Task>,
}

/// What earlier claims of the same pass have taken.
pub struct Claims<'v, 'a> {
    view: &'v View<'a>,
    disks_by_class: BTreeMap<String, usize>,
    /// PV names, links and record ids.
    names: BTreeSet<String>,
    pub locks: BTreeSet<String>,
    budget: usize,
}

impl<'v, 'a> Claims<'v, 'a> {
    pub fn new(view: &'v View<'a>) -> Self {
        let snapshot = view.snapshot;
        let mut claims = Claims {
            view,
            disks_by_class: BTreeMap::new(),
            names: BTreeSet::new(),
            locks: BTreeSet::new(),
            budget: CLAIMS_PER_PASS,
        };
        for record in snapshot.ledger.records.values() {
            claims.names.insert(record.id.clone());
            claims.locks.extend(lock_name(&record.identity));
            if let Some(placement) = &record.placement {
                claims.names.extend([placement.volume.clone(), placement.link.clone()]);
                *claims.disks_by_class.entry(placement.class.clone()).or_default() +=
                    usize::from(view.whereabouts(record).likely().is_some());
            }
        }
        claims.names.extend(snapshot.volumes.values().flat_map(|volume| [volume.name.clone(), volume.path.clone()]));
        claims
    }

    pub fn unique_id(&mut self, identity: &Identity) -> String {
        let natural = Record::natural_id(identity);
        let candidates = [natural.clone()].into_iter().chain((2..).map(|number| format!("{natural}-{number}")));
        candidates.into_iter().find(|id| self.names.insert(id.clone())).unwrap_or(natural)
    }

    /// `record` is the disk's own, if it is ready to be offered.
    pub fn judge(&mut self, seen: &'a Seen, record: Option<&Record>, needs: &mut Needs) -> Claim<'a> {
        let obstacles = self.obstacles(seen, record);
        let selections = self.view.selections(&seen.disk, record);
        let assignment = assign(selections, |candidate| self.objection(candidate, seen, record, &obstacles, needs));
        let task = assignment.winner.and_then(|winner| {
            if !keeps_class(record, &winner) {
                *self.disks_by_class.entry(winner.class().to_owned()).or_default() += 1;
            }
            self.locks.extend(lock_name(&seen.disk.identity));
            // The probe or the task of each claim within the budget leads to another pass.
            self.budget = self.budget.checked_sub(1)?;
            let read_at = needs.fresh(seen, self.view.now)?.at;
            // The probe made when the disk appeared is still fresh once it has settled, but knows nothing of that time.
            if winner.path.is_none()
                && record.is_none()
                && read_at < seen.since + self.view.snapshot.settings.settle_time
            {
                needs.probe(seen, true);
                return None;
            }
            Some(self.take(seen, record, &winner))
        });
        Claim { obstacles, assignment, task }
    }
}

/// Whether the disk already counts for the class, so that lowering `maxDeviceCount` removes nothing.
fn keeps_class(record: Option<&Record>, by: &Match) -> bool {
    record.and_then(|record| record.placement.as_ref()).is_some_and(|placement| placement.class == by.class())
}
