//! One locked volume, and the calls to its store. Each of them keeps the ledger in step.

use lso_pools_backend::{Error as BackendError, Store};
use lso_pools_plan::{Permit, Reading, VolumeRecord};

use super::Volumes;
use crate::Error;
use crate::ledger::Entry;
use crate::locks::Exclusive;

/// A volume or snapshot as it is on disk. Nothing else changes it for as long as this lasts.
pub struct Volume {
    pub record: VolumeRecord,
    pub has_data: bool,
    pub(crate) volumes: Volumes,
    pub(crate) entry: Entry,
    pub(crate) lock: Exclusive,
}

impl Volume {
    /// It is only in the ledger so far.
    pub(crate) fn promised(volumes: &Volumes, (entry, record): (Entry, VolumeRecord), lock: Exclusive) -> Volume {
        Volume { record, has_data: true, volumes: volumes.clone(), entry, lock }
    }

    /// `None` if the store has nothing of it.
    pub(crate) async fn read(volumes: &Volumes, entry: Entry, lock: Exclusive) -> Result<Option<Volume>, Error> {
        let (store, id) = (entry.store.clone(), entry.id.clone());
        let stored = volumes.threads.run(move || store.look_up(&id)).await?;
        entry.note(stored.as_ref().map(|stored| (&*stored.record, stored.allocated.is_some())));
        Ok(stored.map(|stored| Volume {
            record: VolumeRecord::clone(&stored.record),
            has_data: stored.allocated.is_some(),
            volumes: volumes.clone(),
            entry,
            lock,
        }))
    }

    /// For after a time in which it was not locked.
    pub(crate) async fn read_again(&mut self) -> Result<(), Error> {
        let stored = self.in_store(|store, record| store.look_up(&record.id)).await?;
        self.record = VolumeRecord::clone(&stored.filter(|it| it.allocated.is_some()).ok_or(Error::Stale)?.record);
        self.record.check_length().map_err(Error::Refused)
    }

    /// See [`lso_pools_plan::Found::is_whole`].
    pub fn is_whole(&self) -> bool {
        self.record.is_complete() && self.has_data
    }

    pub(crate) async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Store, &VolumeRecord) -> Result<T, BackendError> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, record) = (self.entry.store.clone(), self.record.clone());
        Ok(self.volumes.threads.run(move || work(&*store, &record)).await?)
    }

    /// Saves the record, if `change` changes it.
    pub async fn update(&mut self, change: impl FnOnce(&mut VolumeRecord)) -> Result<(), Error> {
        let before = self.record.clone();
        change(&mut self.record);
        if self.record == before { Ok(()) } else { self.save().await }
    }

    /// Saves the record with all that its store has added, such as that the data was cut short.
    pub async fn save(&self) -> Result<(), Error> {
        self.in_store(|store, record| store.save(record)).await?;
        self.entry.note(Some((&self.record, self.has_data)));
        Ok(())
    }

    /// Reads it only if its record says that it is unused.
    pub async fn read_whether_used(&self) -> Result<Reading, Error> {
        let has_data = self.has_data;
        self.in_store(move |store, record| {
            Ok(match record.is_unused() {
                true if !has_data => Reading::Zeros,
                true if record.is_filling() && store.is_unfinished(&record.id)? => Reading::Unfinished,
                true if store.is_blank(&record.id)? => Reading::Zeros,
                _ => Reading::Data,
            })
        })
        .await
    }

    /// Sets aside again whatever of a reserved volume was given back.
    pub async fn reserve(&self) -> Result<(), Error> {
        self.record.check_length()?;
        self.in_store(|store, record| store.allocate(record)).await
    }

    /// Fails while it is mounted. While a transfer reads it, the device stays, as its writes are tracked there.
    pub async fn detach(&self) -> Result<(), Error> {
        if !self.lock.is_shared() {
            return self.in_store(|store, record| store.detach(&record.id)).await;
        }
        self.lock.defer_detach();
        self.in_store(|store, record| store.device(&record.id)?.map_or(Ok(()), |it| it.check_unmounted(None))).await
    }

    /// Leaves the record, which tells after a crash that the data went on purpose.
    pub async fn erase(&self, permit: Option<Permit>) -> Result<(), Error> {
        let permit = permit.ok_or(Error::Stale)?;
        if self.lock.is_shared() {
            return Err(Error::BeingCopied);
        }
        self.in_store(move |store, _| store.erase(&permit)).await?;
        self.entry.note(Some((&self.record, false)));
        tracing::info!(id = self.record.id, claim = self.record.request.claim, path = self.entry.key.path, "erased");
        Ok(())
    }

    /// Fails unless its data is gone.
    pub async fn forget(self) -> Result<(), Error> {
        self.in_store(|store, record| store.forget(&record.id)).await?;
        self.entry.note(None);
        Ok(())
    }

    /// For one that is still being asked for. Fails if it is complete and has data.
    pub async fn discard(self) -> Result<(), Error> {
        if self.has_data {
            self.erase(Permit::for_unfinished(&self.record)).await?;
        }
        self.forget().await
    }
}
