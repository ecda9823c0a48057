//! Promising space. Each promise is checked and entered under one lock, so no two jobs get the same room.

use k8s_openapi::jiff::Timestamp;
use lso_api::Finding;
use lso_pools_plan::{Found, Incoming, Inventory, Request, Stored, VolumeRecord};

use super::{Books, Entry, Ledger, key_of};
use crate::Error;

pub enum Promise<T> {
    /// Its space is promised from now on.
    New(T),
    /// A volume of that name exists, or is being made. Nothing was promised.
    Namesake(Entry),
}

type Promised = (Entry, VolumeRecord);

impl Ledger {
    /// Chooses a store for each new volume, and promises the space to all of them or to none. Were it promised to some
    /// first, each try of a group that does not fit would take room from others for a moment.
    pub fn promise(&self, records: &[VolumeRecord], now: Timestamp) -> Result<Promise<Vec<Promised>>, Error> {
        let mut books = self.0.lock();
        let mut inventory = books.inventory_to_promise(now);
        if let Some(found) = records.iter().find_map(|record| namesake(&inventory, &record.request)) {
            return self.hold_namesake(&mut books, &inventory, found);
        }
        let mut placed = Vec::new();
        for record in records {
            let (store, record) = books.admit(&inventory, inventory.place(&record.request), record.clone())?;
            inventory.stores[store].survey.iter_mut().for_each(|it| it.insert(Stored::new(record.clone(), Some(0))));
            placed.push((store, record));
        }
        let promised = Vec::from_iter(placed.into_iter().map(|placed| self.enter(&mut books, &inventory, placed)));
        // An entry takes the lock when it is dropped.
        drop(books);
        promised.into_iter().collect::<Result<_, _>>().map(Promise::New)
    }

    /// The same, for a copy that a transfer fills. Only its own id makes a volume its namesake.
    pub fn promise_incoming(&self, incoming: &Incoming, now: Timestamp) -> Result<Promise<Promised>, Error> {
        let books = &mut *self.0.lock();
        let inventory = books.inventory_to_promise(now);
        if let Some(found) = inventory.copies_of(&incoming.id).next() {
            return self.hold_namesake(books, &inventory, found);
        }
        let record = VolumeRecord::new(incoming.id.clone(), incoming.request.clone(), now);
        let record = VolumeRecord { sector_size: incoming.sector_size, ..record };
        let placed = books.admit(&inventory, inventory.place_incoming(incoming), record)?;
        self.enter(books, &inventory, placed).map(Promise::New)
    }

    fn hold_namesake<T>(&self, books: &mut Books, inventory: &Inventory, found: Found) -> Result<Promise<T>, Error> {
        let entry = self.hold_in(books, &key_of(&inventory.stores[found.store]), &found.record.id);
        entry.map(Promise::Namesake).ok_or(Error::Stale)
    }

    fn enter(
        &self,
        books: &mut Books,
        inventory: &Inventory,
        (store, record): (usize, VolumeRecord),
    ) -> Result<Promised, Error> {
        let key = key_of(&inventory.stores[store]);
        let entry = self.hold_in(books, &key, &record.id).ok_or(Error::Stale)?;
        books.accounts.get_mut(&key).into_iter().for_each(|account| account.note(&record.id, Some((&record, true))));
        Ok((entry, record))
    }
}

fn namesake<'a>(inventory: &'a Inventory, request: &Request) -> Option<Found<'a>> {
    let is_namesake = |it: &Request| it.name == request.name && it.is_snapshot == request.is_snapshot;
    let namesakes = inventory.all().filter(|found| is_namesake(&found.record.request));
    // The copies that a move has made or left have the name too.
    let namesakes = namesakes.filter(|found| found.record.is_complete() || found.record.is_filling());
    namesakes.max_by_key(|found| found.record.is_complete())
}

impl Books {
    /// Returns the index of the volume's store, and its record with what its pool decides.
    fn admit(
        &self,
        inventory: &Inventory,
        placed: Result<usize, Finding>,
        record: VolumeRecord,
    ) -> Result<(usize, VolumeRecord), Error> {
        // The volume itself, its source or the only room for it may be in a store that has yet to answer.
        // One that has answered before and no longer does is a disk that was pulled, which must not stop the others.
        let pool = &record.request.pool;
        let is_unknown = self.visible().any(|(key, it)| key.pool == *pool && it.is_awaited() && !it.was_read);
        if is_unknown || (placed.is_err() && inventory.is_early(pool)) {
            return Err(Error::Stale);
        }
        let (store, spec) = (placed?, inventory.spec(pool).ok_or(Error::Stale)?);
        Ok((store, VolumeRecord { is_reserved: spec.reserves(), is_encrypted: spec.secret.is_some(), ..record }))
    }

    fn inventory_to_promise(&self, now: Timestamp) -> Inventory {
        let mut inventory = self.inventory(now);
        for (store, (_, account)) in inventory.stores.iter_mut().zip(self.visible()) {
            store
                .survey
                .iter_mut()
                .for_each(|it| it.available = it.available.saturating_sub(self.doubtful_room(account)));
        }
        inventory
    }
}

impl Entry {
    /// Promises the volume the space to grow to `size`.
    pub fn promise_growth(&self, size: u64, now: Timestamp) -> Result<(), Error> {
        let books = &mut *self.ledger.0.lock();
        let inventory = books.inventory_to_promise(now);
        inventory.check_growth(&inventory.find(&self.id).ok_or(Error::Stale)?, size)?;
        books.accounts.get_mut(&self.key).into_iter().for_each(|account| account.promise_growth(&self.id, size));
        Ok(())
    }
}
