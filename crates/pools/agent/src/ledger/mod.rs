//! What each store holds and has promised: its last survey, with all that the agent has changed since.
//!
//! The ledger is in memory and is never locked across I/O. So space is promised at once, and a store that hangs still shows
//! what it had. The stores stay the truth: whoever acts on a volume reads it from its store first.

mod account;
mod promise;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use lso_api::pool::Pool;
use lso_api::scheduling::NodeFacts;
use lso_api::{Finding, PoolPathReport};
use lso_pools_backend::Store;
use lso_pools_plan::{Inventory, Listing, StoreState, Survey, VolumeRecord};
use parking_lot::Mutex;

use self::account::Account;
pub use self::promise::Promise;

/// The paths of each pool as they were when last usable, by the pool's name. This is an on-disk format.
pub type Known = BTreeMap<String, Vec<PoolPathReport>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoreKey {
    pub pool: String,
    pub path: String,
}

#[derive(Clone)]
pub struct Ledger(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    node: NodeFacts,
    pools: BTreeMap<String, Pool>,
    /// What an earlier agent knew of the pools whose stores have not been listed yet.
    inherited: Known,
    accounts: BTreeMap<StoreKey, Account>,
}

/// One volume's line in the ledger. While it is held, and until a later survey has read the volume, the ledger goes by
/// what its holder says.
pub struct Entry {
    ledger: Ledger,
    pub id: String,
    pub key: StoreKey,
    pub store: Arc<dyn Store>,
}

impl Ledger {
    pub fn new(inherited: Known) -> Self {
        Ledger(Arc::new(Mutex::new(Books { inherited, ..Books::default() })))
    }

    /// Returns whether anything is different.
    pub fn configure(&self, node: NodeFacts, pools: BTreeMap<String, Pool>) -> bool {
        let mut books = self.0.lock();
        let is_different = books.node != node || books.pools != pools;
        (books.node, books.pools) = (node, pools);
        is_different
    }

    pub fn settings(&self) -> (NodeFacts, BTreeMap<String, Pool>) {
        let books = self.0.lock();
        (books.node.clone(), books.pools.clone())
    }

    pub fn known(&self) -> Known {
        let books = self.0.lock();
        let mut known = books.inherited.clone();
        for (key, account) in books.visible() {
            known.entry(key.pool.clone()).or_default().push(account.as_known(key));
        }
        known
    }

    /// Takes in the stores that a pool has now. `is_final` is false if they are only those that were known.
    pub fn set_stores(&self, pool: &str, stores: Vec<Arc<dyn Store>>, is_final: bool) {
        let books = &mut *self.0.lock();
        let inherited = books.inherited.remove(pool).unwrap_or_default();
        let is_gone = |key: &StoreKey| key.pool == pool && stores.iter().all(|store| store.path() != key.path);
        books.accounts.retain(|key, _| !is_final || !is_gone(key));
        for store in stores {
            let key = StoreKey { pool: pool.to_owned(), path: store.path().to_owned() };
            let known = inherited.iter().find(|known| known.path == key.path);
            let account = books.accounts.entry(key).or_insert_with(|| Account::new(store.clone(), known));
            account.newest = store;
        }
        // A path that has no volumes is not among the known stores, and its mount point must not be forgotten.
        let is_left = |known: &PoolPathReport| {
            !books.accounts.contains_key(&StoreKey { pool: pool.into(), path: known.path.clone() })
        };
        if !is_final {
            books.inherited.insert(pool.to_owned(), inherited.into_iter().filter(is_left).collect());
        }
    }

    /// Every pool that has a store here, or may have.
    pub fn pool_names(&self) -> BTreeSet<String> {
        let books = self.0.lock();
        let with_stores = books.accounts.keys().map(|key| &key.pool);
        books.pools.keys().chain(books.inherited.keys()).chain(with_stores).cloned().collect()
    }

    pub fn stores_of(&self, pool: &str) -> Vec<StoreKey> {
        self.0.lock().accounts.keys().filter(|key| key.pool == pool).cloned().collect()
    }

    /// The stores that `is_wanted` picks, and the others on their filesystems.
    pub fn stores_beside(&self, is_wanted: impl Fn(&StoreKey) -> bool) -> Vec<StoreKey> {
        let books = self.0.lock();
        let wanted = Vec::from_iter(books.accounts.iter().filter(|(key, _)| is_wanted(key)).map(|(_, it)| it));
        let is_beside = |account| wanted.iter().any(|other| other.shares_space_with(account));
        books.accounts.iter().filter(|(key, it)| is_wanted(key) || is_beside(it)).map(|(key, _)| key.clone()).collect()
    }

    /// The next survey of each store reads all of its volumes, as someone else may have changed them.
    pub fn distrust(&self) {
        self.0.lock().accounts.values_mut().for_each(Account::distrust);
    }

    /// See [`Account::wants_survey`].
    pub fn wants_survey(&self, key: &StoreKey) -> bool {
        self.0.lock().accounts.get_mut(key).is_some_and(Account::wants_survey)
    }

    /// How much longer the store may take to answer before it counts as hung.
    pub fn patience(&self, key: &StoreKey, now: Timestamp) -> std::time::Duration {
        self.0.lock().accounts.get(key).map(|account| account.patience(now)).unwrap_or_default()
    }

    pub fn begin_survey(&self, key: &StoreKey, now: Timestamp) -> Option<(Arc<dyn Store>, Listing)> {
        self.0.lock().accounts.get_mut(key).map(|account| account.begin_survey(now))
    }

    /// See [`Account::end_survey`].
    pub fn end_survey(&self, key: &StoreKey, store: Arc<dyn Store>, survey: Result<Survey, Finding>) -> bool {
        self.0.lock().accounts.get_mut(key).is_some_and(|account| account.end_survey(store, survey))
    }

    pub fn inventory(&self, now: Timestamp) -> Inventory {
        self.0.lock().inventory(now)
    }

    /// The same, for a plan. Whichever store is late in it wakes the agent when it answers.
    pub fn inventory_to_plan(&self, now: Timestamp) -> Inventory {
        let mut books = self.0.lock();
        books.accounts.values_mut().for_each(Account::note_if_late);
        books.inventory(now)
    }

    /// Takes in which of the stores that cannot be read are no longer thought to have volumes.
    pub fn let_go_of_dead_stores(&self, inventory: &Inventory) {
        let mut books = self.0.lock();
        for store in inventory.stores.iter().filter(|store| store.survey.is_err() && !store.in_use) {
            books.accounts.get_mut(&key_of(store)).into_iter().for_each(Account::let_go);
        }
    }

    /// Two paths that lead to one directory count once.
    pub fn stores_with(&self, id: &str) -> Vec<StoreKey> {
        self.0.lock().visible().filter(|(_, account)| account.has(id)).map(|(key, _)| key.clone()).collect()
    }

    /// The one store that has the volume.
    pub fn locate(&self, id: &str) -> Option<StoreKey> {
        <[StoreKey; 1]>::try_from(self.stores_with(id)).ok().map(|[only]| only)
    }

    /// Whether a pool has free space that is not promised until all its volumes have been read again.
    pub fn has_doubtful_room(&self, pool: &str) -> bool {
        let books = self.0.lock();
        books.visible().any(|(key, account)| key.pool == pool && books.doubtful_room(account) > 0)
    }

    /// Whether a store that had volumes has yet to say which.
    pub fn awaits_a_store(&self) -> bool {
        self.0.lock().visible().any(|(_, account)| account.is_awaited())
    }

    pub fn hold(&self, key: &StoreKey, id: &str) -> Option<Entry> {
        self.hold_in(&mut self.0.lock(), key, id)
    }

    fn hold_in(&self, books: &mut Books, key: &StoreKey, id: &str) -> Option<Entry> {
        let store = books.accounts.get_mut(key)?.hold(id);
        Some(Entry { ledger: self.clone(), id: id.to_owned(), key: key.clone(), store })
    }

    /// See [`Inventory::are_alike`].
    pub fn are_alike(&self, source: &str, target: &str) -> bool {
        let inventory = self.inventory(Timestamp::UNIX_EPOCH);
        inventory.find(source).zip(inventory.find(target)).is_some_and(|(a, b)| inventory.are_alike(a.store, b.store))
    }
}

impl Books {
    fn visible(&self) -> impl Iterator<Item = (&StoreKey, &Account)> {
        let mut seen = BTreeSet::new();
        // Two paths may lead to one directory.
        self.accounts.iter().filter(move |(_, it)| it.identity().is_none_or(|own| seen.insert(own)) && it.is_served())
    }

    fn inventory(&self, now: Timestamp) -> Inventory {
        let stores = self.visible().map(|(key, account)| account.state(key, now)).collect();
        Inventory { node: self.node.clone(), pools: self.pools.clone(), stores }
    }

    /// What one store allocates can hide a hole from another on the same filesystem, but not from itself.
    fn doubtful_room(&self, account: &Account) -> u64 {
        let beside = self.accounts.values().filter(|other| other.shares_space_with(account));
        beside.map(|other| other.doubtful_room).max().unwrap_or(0)
    }
}

fn key_of(store: &StoreState) -> StoreKey {
    StoreKey { pool: store.pool.clone(), path: store.path.clone() }
}

impl Entry {
    /// Says what the store has of the volume now: its record, and whether it has data.
    pub fn note(&self, stored: Option<(&VolumeRecord, bool)>) {
        self.ledger.0.lock().accounts.get_mut(&self.key).into_iter().for_each(|account| account.note(&self.id, stored));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.ledger.0.lock().accounts.get_mut(&self.key).into_iter().for_each(|account| account.release(&self.id));
    }
}
