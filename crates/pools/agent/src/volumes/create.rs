//! Making a volume, a clone or a snapshot.
//!
//! The ledger promises the space. The record comes next, in the stage `Filling`, and holds that promise across a crash. A
//! transfer then fills the volume, and the record becomes `Complete` last.

use std::collections::BTreeMap;

use lso_api::{Finding, MoveReason, PoolReason};
use lso_pools_plan::{Incoming, Request, Stage, VolumeRecord};
use lso_pools_transfer::{Destination, Pause, Summary, Target};
use lso_runtime::CancellationToken;

use super::{Volume, Volumes};
use crate::Error;
use crate::ledger::Promise;
use crate::queues::Queue;
use crate::transfers::{Order, Sources};

pub struct Created {
    /// In the order of their names.
    pub volumes: Vec<Volume>,
    /// What their sources' pods have noticed.
    pub summary: Summary,
}

impl Volumes {
    /// Returns the volume of this name as it is, if there is one.
    pub async fn create(&self, request: &Request) -> Result<Volume, Error> {
        self.survey().await;
        self.create_together(std::slice::from_ref(request), &CancellationToken::new()).await?.only()
    }

    /// Makes copies of different sources that are all of one instant, or one volume of any kind. It goes by the ledger.
    /// Once it is `unwanted` it stops, and leaves what it has made to the plan.
    pub async fn create_together(&self, requests: &[Request], unwanted: &CancellationToken) -> Result<Created, Error> {
        self.create_from(requests, None, unwanted).await
    }

    /// The same. `locked` is the source of the one request, if the caller has it.
    pub(super) async fn create_from(
        &self,
        requests: &[Request],
        locked: Option<&Volume>,
        unwanted: &CancellationToken,
    ) -> Result<Created, Error> {
        let _shown = Vec::from_iter(requests.iter().map(|request| self.transfers.show(&request.name)));
        let mut volumes = self.promise(requests).await?;
        if volumes.iter().all(Volume::is_whole) {
            return Ok(Created { volumes, summary: Summary::default() });
        }
        let outcome = match volumes.iter().find(|volume| volume.is_whole()) {
            Some(whole) => Err(made_apart(&whole.record).into()),
            None => self.fill(&mut volumes, locked, unwanted).await,
        };
        // A record that says it is complete may have reached the disk after all, and is then left to the plan.
        if outcome.as_ref().is_err_and(|error| !error.may_pass()) {
            for volume in volumes.extract_if(.., |volume| volume.record.is_filling()).collect::<Vec<_>>() {
                volume.discard().await?;
            }
        }
        outcome.map(|summary| Created { volumes, summary })
    }

    /// In the order of their names. Each is whole, or has a checkpoint to go on from, or is new and only in the ledger.
    pub(super) async fn promise(&self, requests: &[Request]) -> Result<Vec<Volume>, Error> {
        let pools = Vec::from_iter(requests.iter().map(|request| &request.pool));
        let mut missing = BTreeMap::from_iter(requests.iter().map(|request| (&request.name, request.clone())));
        let mut volumes = Vec::new();
        while !missing.is_empty() {
            let (mut records, mut locks, now) = (Vec::new(), Vec::new(), self.clock.now());
            for request in missing.values() {
                let id = VolumeRecord::new_id(&request.name, now);
                // The lock comes first, so that whoever finds the promise waits for its outcome.
                locks.push(self.locks.lock(&id).await);
                records.push(VolumeRecord::new(id, request.clone(), now));
            }
            let entry = match self.with_certain_room(&pools, || self.ledger.promise(&records, self.clock.now())).await?
            {
                Promise::New(promised) => {
                    volumes.extend(promised.into_iter().zip(locks).map(|(it, lock)| Volume::promised(self, it, lock)));
                    break;
                }
                Promise::Namesake(entry) => entry,
            };
            drop(locks);
            let lock = self.locks.lock(&entry.id).await;
            let Some(old) = Volume::read(self, entry, lock).await? else { continue };
            let request = missing.get_mut(&old.record.request.name).ok_or(Error::Stale)?;
            let is_resumable = old.record.checkpoint() > 0 && old.has_data && old.record.request == *request;
            if old.is_whole() || is_resumable {
                missing.remove(&old.record.request.name);
                volumes.push(old);
                continue;
            }
            request.is_of_frozen_source |= old.record.request.is_of_frozen_source;
            let store = old.entry.key.clone();
            old.discard().await?;
            self.count_freed_space(store).await;
        }
        volumes.sort_by(|a, b| a.record.request.name.cmp(&b.record.request.name));
        Ok(volumes)
    }

    /// A copy that a transfer is to fill, with all its space. It may have been begun, or have arrived, before.
    pub(crate) async fn make_incoming(&self, incoming: &Incoming) -> Result<Volume, Error> {
        let (Incoming { id, request, .. }, lock) = (incoming, self.locks.lock(&incoming.id).await);
        let promise = || self.ledger.promise_incoming(incoming, self.clock.now());
        let mut volume = match self.with_certain_room(&[&request.pool], promise).await? {
            Promise::New(promised) => Volume::promised(self, promised, lock),
            Promise::Namesake(entry) => Volume::read(self, entry, lock).await?.ok_or(Error::Stale)?,
        };
        if volume.record.is_complete() || volume.record.has_left() {
            return Err(MoveReason::TransferFailing
                .because(format!("{id} has been in use, so it is not filled again"))
                .into());
        }
        let size = request.size.max(volume.record.request.size);
        if size > volume.record.request.size {
            self.with_certain_room(&[&request.pool], || volume.entry.promise_growth(size, self.clock.now())).await?;
        }
        if !volume.has_data || volume.record.is_truncated {
            (volume.record.stage, volume.record.is_truncated) = (Stage::default(), false);
        } else if size > volume.record.request.size {
            volume.record.stage = Stage::Filling { checkpoint: volume.record.checkpoint() };
        }
        (volume.record.request.size, volume.has_data) = (size, true);
        volume.save().await?;
        // The transfer zeroes whatever a thick volume grows by.
        volume.in_store(move |store, record| store.begin_growth(&record.id, size).map(drop)).await?;
        volume.reserve().await.map(|()| volume)
    }

    async fn fill(
        &self,
        volumes: &mut [Volume],
        locked: Option<&Volume>,
        unwanted: &CancellationToken,
    ) -> Result<Summary, Error> {
        let Some(first) = volumes.first() else { return Ok(Summary::default()) };
        // The plan took it for whole. Zeros must not stand in for its backup.
        if first.record.request.from_backup.is_some() && first.record.request.source.is_none() {
            return Err(Error::Stale);
        }
        let store = first.entry.key.clone();
        let ids = Vec::from_iter(volumes.iter().filter_map(|volume| volume.record.request.source.clone()));
        // A repair keeps its volume from its pod, and a backup hook keeps it frozen, so neither waits in a queue.
        let is_urgent = locked.is_some() || first.record.request.is_of_frozen_source;
        let expected = (!is_urgent).then(|| self.transfers.expect(&ids));
        let mut priority = None;
        let (mut destinations, mut freezes) = (Vec::new(), Vec::new());
        for volume in volumes.iter_mut() {
            freezes.extend(self.watch_freeze_for(&volume.record.request).await?);
            let source = self.read_source(volume, locked).await?;
            priority = source.as_ref().map(|_| self.queues.priority(&store));
            let _slot = match is_urgent {
                true => None,
                false => Some(self.enter(Queue::Short(volume.entry.key.clone()), unwanted).await?),
            };
            destinations.extend(volume.allocate(source).await?);
        }
        drop(expected);
        let mut summary = Summary::default();
        if !destinations.is_empty() {
            let sources = locked.map_or(Sources::Ids(ids), Sources::Locked);
            let order = Order { destinations, store, priority, is_urgent, unwanted: unwanted.clone() };
            let capture = self.transfer(sources, order, volumes).await?;
            self.check_still_frozen(freezes).await?;
            for (volume, source) in volumes.iter_mut().zip(&capture.sources) {
                volume.record.inherit(source, capture.instant);
                // A thick volume is active after it has been written to.
                volume.detach().await?;
            }
            summary = capture.summary;
        }
        for volume in volumes {
            volume.update(|record| record.stage = Stage::Complete).await?;
        }
        Ok(summary)
    }

    /// The source's record, with its sector size filled in.
    async fn read_source(&self, copy: &Volume, locked: Option<&Volume>) -> Result<Option<VolumeRecord>, Error> {
        let found;
        let source = match (locked, &copy.record.request.source) {
            (Some(source), _) => source,
            (None, Some(id)) => {
                found = self.get(id).await?;
                &found
            }
            (None, None) => return Ok(None),
        };
        copy.record.request.check_source(&source.record)?;
        Ok(Some(VolumeRecord { sector_size: Some(source.sector_size().await?), ..source.record.clone() }))
    }

    async fn watch_freeze_for(&self, request: &Request) -> Result<Option<Box<dyn Pause>>, Error> {
        let Some(id) = request.source.clone().filter(|_| request.is_of_frozen_source) else { return Ok(None) };
        let backend = self.backend.clone();
        let freeze = self.threads.run(move || backend.watch_freeze(&id)).await;
        Ok(Some(freeze.ok_or_else(|| freeze_ended("it was thawed first"))?))
    }

    async fn check_still_frozen(&self, freezes: Vec<Box<dyn Pause>>) -> Result<(), Error> {
        if freezes.is_empty() || self.threads.run(move || freezes.iter().all(|it| it.has_held().unwrap_or(false))).await
        {
            return Ok(());
        }
        Err(freeze_ended("it was thawed before the copy was done").into())
    }
}

impl Volume {
    /// Returns what a transfer has to fill, if anything.
    async fn allocate(&mut self, source: Option<VolumeRecord>) -> Result<Option<Destination>, Error> {
        self.save().await?;
        self.reserve().await?;
        self.record.sector_size = match &source {
            Some(source) => source.sector_size,
            None => Some(self.sector_size().await?),
        };
        let ledger = &self.volumes.ledger;
        let target = match source {
            Some(source) if !ledger.are_alike(&source.id, &self.record.id) => Some(self.inlet_for(source).await?),
            source => self.in_store(move |store, record| store.target(record, source.as_ref())).await?,
        };
        match target {
            Some(target) => self.destination(target, self.record.checkpoint()).await.map(Some),
            None => Ok(None),
        }
    }

    /// For a source in a store with which this one shares neither blocks nor a key.
    async fn inlet_for(&self, source: VolumeRecord) -> Result<Target, Error> {
        let ledger = &self.volumes.ledger;
        let other = ledger.locate(&source.id).and_then(|store| ledger.hold(&store, &source.id)).ok_or(Error::Stale)?;
        let other = other.store.clone();
        self.in_store(move |store, record| {
            if record.is_encrypted {
                store.import_key(&record.id, &other.export_key(&source.id)?)?;
            }
            Ok(Target::Sink(store.inlet(record)?))
        })
        .await
    }
}

impl Created {
    pub fn only(mut self) -> Result<Volume, Error> {
        self.volumes.pop().ok_or(Error::Stale)
    }
}

fn made_apart(whole: &VolumeRecord) -> Finding {
    PoolReason::SourceUnusable.because(format!(
        "{} exists already, so the other copies would not be of the same instant; delete it, and ask again",
        whole.id
    ))
}

pub fn freeze_ended(cause: &str) -> Finding {
    PoolReason::FreezeEnded.because(format!(
        "its volume was frozen for this snapshot, but {cause}. It is not tried again, as it would then have later writes; \
         take a new one"
    ))
}
