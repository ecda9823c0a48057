//! One store's part of the ledger, and how a survey is merged with the changes that ran beside it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::{DiskReason, Finding, PoolPathReport, PoolReason};
use lso_pools_backend::Store;
use lso_pools_plan::{Listing, StoreState, Stored, Survey, VolumeRecord};
use lso_runtime::PASSING;

use super::StoreKey;

pub struct Account {
    /// As the pool's spec has it now. The next survey is of this.
    pub newest: Arc<dyn Store>,
    /// The one that gave `survey`. Its calls fail if another disk has taken its place.
    surveyed: Arc<dyn Store>,
    survey: Result<Survey, Finding>,
    /// As of the last survey that worked.
    mount_point: String,
    in_use: bool,
    /// Whether any survey has worked since the agent started.
    pub was_read: bool,
    /// The least that its free space and its volumes have added up to, since all of them were last read.
    least_total: u64,
    /// By how much they add up to more now. That may be a hole in a volume that was not read, and so be owed to it.
    pub doubtful_room: u64,
    /// By id.
    changes: BTreeMap<String, Change>,
    under_way: Option<UnderWay>,
    is_distrusted: bool,
    /// A survey has ended since a plan had to do without it.
    has_news: bool,
}

struct UnderWay {
    /// When it counts as hung.
    deadline: Timestamp,
    is_partial: bool,
    is_missed: bool,
}

/// What the agent has done with one volume since a survey last read it undisturbed.
#[derive(Default)]
struct Change {
    holders: usize,
    /// Nobody has held it since the present survey began, so that survey reads its final state.
    is_settled: bool,
    said: Option<Said>,
    growing_to: u64,
}

enum Said {
    Absent,
    Present { record: Arc<VolumeRecord>, has_data: bool },
}

impl Account {
    pub fn new(store: Arc<dyn Store>, known: Option<&PoolPathReport>) -> Self {
        Account {
            survey: Err(DiskReason::Probing.because(format!("{} has not answered yet", store.path()))),
            newest: store.clone(),
            surveyed: store,
            mount_point: known.map(|known| known.mount_point.clone()).unwrap_or_default(),
            in_use: known.is_some_and(|known| known.in_use),
            was_read: false,
            least_total: 0,
            doubtful_room: 0,
            changes: BTreeMap::new(),
            under_way: None,
            is_distrusted: true,
            has_news: false,
        }
    }

    pub fn identity(&self) -> Option<(u64, u64)> {
        self.survey.as_ref().ok().map(|survey| (survey.device, survey.inode))
    }

    pub fn is_served(&self) -> bool {
        self.in_use || self.newest.is_listed() || !self.newest.disks().is_empty()
    }

    pub fn is_awaited(&self) -> bool {
        self.in_use && self.survey.as_ref().is_err_and(|problem| problem.reason.is_brief())
    }

    pub fn has(&self, id: &str) -> bool {
        self.survey.as_ref().is_ok_and(|survey| survey.volumes.contains_key(id))
    }

    pub fn as_known(&self, key: &StoreKey) -> PoolPathReport {
        let (path, mount_point) = (key.path.clone(), self.mount_point.clone());
        PoolPathReport { path, mount_point, in_use: self.in_use, ..PoolPathReport::default() }
    }

    pub fn state(&self, key: &StoreKey, now: Timestamp) -> StoreState {
        // On a node that is short of CPU, or a disk that is busy, any store is late now and then.
        let is_hung = self.under_way.as_ref().is_some_and(|survey| survey.deadline + PASSING <= now);
        let is_late = self.under_way.is_some() && !is_hung;
        StoreState {
            pool: key.pool.clone(),
            path: key.path.clone(),
            is_listed: self.newest.is_listed(),
            mount_point: self.mount_point.clone(),
            in_use: self.in_use,
            disks: self.newest.disks(),
            survey: match is_hung {
                true => Err(PoolReason::PathUnusable.because(format!("{} does not answer", key.path))),
                false => self.survey.clone(),
            },
            is_late,
            is_gaining_room: is_late && self.changes.values().any(Change::is_erasure),
        }
    }

    pub fn shares_space_with(&self, other: &Account) -> bool {
        self.identity().zip(other.identity()).is_some_and(|((own, _), (others, _))| own == others)
    }

    pub fn let_go(&mut self) {
        self.in_use &= self.survey.is_ok();
    }

    pub fn distrust(&mut self) {
        self.is_distrusted = true;
    }

    pub fn note_if_late(&mut self) {
        self.under_way.iter_mut().for_each(|survey| survey.is_missed = true);
    }

    /// A late answer wakes the agent. If that pass asked again, a slow store would be surveyed without end.
    pub fn wants_survey(&mut self) -> bool {
        let is_current = std::mem::take(&mut self.has_news) && !self.is_distrusted && self.changes.is_empty();
        self.under_way.is_none() && !is_current
    }

    pub fn patience(&self, now: Timestamp) -> Duration {
        let left = |survey: &UnderWay| survey.deadline.duration_since(now).try_into().unwrap_or_default();
        self.under_way.as_ref().map_or_else(|| self.newest.patience(), left)
    }

    pub fn begin_survey(&mut self, now: Timestamp) -> (Arc<dyn Store>, Listing) {
        self.changes.values_mut().for_each(|change| change.is_settled = change.holders == 0);
        let listing = match &self.survey {
            Ok(survey) if !self.is_distrusted => {
                let mut unchanged = survey.volumes.clone();
                self.changes.keys().for_each(|id| drop(unchanged.remove(id)));
                Listing::Only { changed: self.changes.keys().cloned().collect(), unchanged }
            }
            _ => Listing::All,
        };
        let is_partial = matches!(listing, Listing::Only { .. });
        self.is_distrusted = false;
        self.under_way = Some(UnderWay { deadline: now + self.newest.patience(), is_partial, is_missed: false });
        (self.newest.clone(), listing)
    }

    /// Returns whether the agent should plan again.
    pub fn end_survey(&mut self, store: Arc<dyn Store>, survey: Result<Survey, Finding>) -> bool {
        let Some(UnderWay { is_partial, is_missed, .. }) = self.under_way.take() else { return false };
        let identity = survey.as_ref().ok().map(|survey| (survey.device, survey.inode));
        if is_partial && identity.is_some_and(|now| Some(now) != self.identity()) {
            // Another disk has taken its place, so the volumes that were not read are not its own.
            self.survey = Account::new(store, None).survey;
            return true;
        }
        self.changes.retain(|_, change| !change.is_settled);
        (self.surveyed, self.survey) = (store, survey);
        if let Ok(survey) = &mut self.survey {
            let total = survey.available + survey.volumes.values().filter_map(|stored| stored.allocated).sum::<u64>();
            self.least_total = if is_partial { self.least_total.min(total) } else { total };
            self.doubtful_room = total - self.least_total;
            self.changes.iter().for_each(|(id, change)| change.apply(id, survey));
            self.was_read = true;
            self.mount_point.clone_from(&survey.mount_point);
            self.in_use = !survey.volumes.is_empty();
        }
        self.has_news = is_missed;
        is_missed
    }

    pub fn hold(&mut self, id: &str) -> Arc<dyn Store> {
        let change = self.changes.entry(id.to_owned()).or_default();
        change.holders += 1;
        change.is_settled = false;
        self.surveyed.clone()
    }

    pub fn release(&mut self, id: &str) {
        self.changes.get_mut(id).into_iter().for_each(|change| change.holders = change.holders.saturating_sub(1));
    }

    pub fn note(&mut self, id: &str, stored: Option<(&VolumeRecord, bool)>) {
        let present =
            |(record, has_data): (&VolumeRecord, _)| Said::Present { record: Arc::new(record.clone()), has_data };
        self.edit(id, |change| change.said = Some(stored.map_or(Said::Absent, present)));
    }

    pub fn promise_growth(&mut self, id: &str, size: u64) {
        self.edit(id, |change| change.growing_to = size);
    }

    fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Change)) {
        let Some(change) = self.changes.get_mut(id) else { return };
        edit(change);
        if let Ok(survey) = &mut self.survey {
            change.apply(id, survey);
            self.in_use = !survey.volumes.is_empty();
        }
    }
}

impl Change {
    fn is_erasure(&self) -> bool {
        matches!(self.said, Some(Said::Absent | Said::Present { has_data: false, .. }))
    }

    /// What a volume takes up stays as it was surveyed, as that matches the survey's free space. So a volume counts in full
    /// from its promise on, and space that was given back counts only once a survey has seen it.
    fn apply(&self, id: &str, survey: &mut Survey) {
        match &self.said {
            None => {}
            Some(Said::Absent) => drop(survey.volumes.remove(id)),
            Some(Said::Present { record, has_data }) => {
                let allocated = has_data.then(|| survey.volumes.get(id).and_then(|it| it.allocated).unwrap_or(0));
                survey.insert(Stored { record: record.clone(), allocated, growing_to: self.growing_to });
            }
        }
    }
}
