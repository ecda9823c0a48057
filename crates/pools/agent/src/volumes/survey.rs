//! Looks at the stores, each in a task of its own, and does not wait for one that is slow.

use std::time::Duration;

use futures::future::join_all;
use lso_pools_backend::PATIENCE;
use lso_pools_plan::Inventory;
use tokio::time::timeout;

use super::Volumes;
use crate::Error;
use crate::ledger::StoreKey;

/// How long a pass waits for a store before it goes by the ledger.
pub const GLANCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Glance,
    /// A pool's stores are not known until they have been listed.
    ForListings,
    ForEverything,
}

impl Volumes {
    /// Reads every volume of every store, and waits for any store that does not hang.
    pub async fn survey(&self) -> Inventory {
        self.ledger.distrust();
        self.look(Wait::ForEverything).await;
        self.ledger.inventory(self.clock.now())
    }

    /// Reads only what the agent has changed, unless the ledger is distrusted.
    pub(crate) async fn glance(&self, has_new_settings: bool) -> Inventory {
        self.look(if has_new_settings { Wait::ForListings } else { Wait::Glance }).await;
        self.ledger.inventory_to_plan(self.clock.now())
    }

    /// Tries a promise again after a whole survey, if the ledger has refused it for room that it was unsure of.
    pub(super) async fn with_certain_room<T>(
        &self,
        pools: &[&String],
        promise: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match promise() {
            Err(error) if error.is_no_room() && pools.iter().any(|pool| self.ledger.has_doubtful_room(pool)) => {
                self.ledger.distrust();
                self.survey_stores(self.ledger.stores_beside(|key| pools.contains(&&key.pool))).await;
                promise()
            }
            outcome => outcome,
        }
    }

    /// Space that was given back counts only once a survey has seen it.
    pub(crate) async fn count_freed_space(&self, store: StoreKey) {
        let stores = self.ledger.stores_beside(|key| *key == store);
        self.survey_stores(stores).await;
    }

    async fn survey_stores(&self, stores: Vec<StoreKey>) {
        join_all(stores.into_iter().map(|store| self.survey_store(store, Wait::ForEverything))).await;
    }

    async fn look(&self, wait: Wait) {
        let mut pools = self.ledger.pool_names();
        pools.extend(self.backend.pools_with_disks());
        let look_at = async |pool: String| {
            self.list_stores(&pool, wait).await;
            join_all(self.ledger.stores_of(&pool).into_iter().map(|store| self.survey_store(store, wait))).await;
        };
        join_all(pools.into_iter().map(look_at)).await;
    }

    async fn list_stores(&self, pool: &str, wait: Wait) {
        // No volume's id has a space.
        let lock = match wait {
            Wait::ForEverything => timeout(PATIENCE, self.locks.lock(&format!("pool {pool}"))).await.ok(),
            _ => self.locks.try_lock(&format!("pool {pool}")),
        };
        let (node, pools) = self.ledger.settings();
        let known = self.ledger.known().remove(pool).unwrap_or_default();
        if self.ledger.stores_of(pool).is_empty() {
            // Only a glob has to be looked up, so this does not block.
            self.ledger.set_stores(pool, self.backend.stores(pool, None, &known, &node), false);
        }
        let Some(lock) = lock else { return };
        let spec = pools.get(pool).and_then(|pool| pool.spec_on(&node)).cloned();
        let (volumes, pool) = (self.clone(), pool.to_owned());
        let listing = tokio::spawn(async move {
            let (backend, name) = (volumes.backend.clone(), pool.clone());
            let stores = volumes.threads.run(move || backend.stores(&name, spec.as_ref(), &known, &node)).await;
            volumes.ledger.set_stores(&pool, stores, true);
            drop(lock);
        });
        _ = timeout(if wait == Wait::Glance { GLANCE } else { PATIENCE }, listing).await;
    }

    async fn survey_store(&self, key: StoreKey, wait: Wait) {
        let name = format!("store {} {}", key.pool, key.path);
        let lock = match wait {
            Wait::ForEverything => {
                timeout(self.ledger.patience(&key, self.clock.now()), self.locks.lock(&name)).await.ok()
            }
            _ => self.locks.try_lock(&name).filter(|_| self.ledger.wants_survey(&key)),
        };
        let Some((lock, (store, listing))) =
            lock.and_then(|lock| Some((lock, self.ledger.begin_survey(&key, self.clock.now())?)))
        else {
            return;
        };
        let patience = if wait == Wait::ForEverything { store.patience() } else { GLANCE };
        let volumes = self.clone();
        let survey = tokio::spawn(async move {
            let surveyed = store.clone();
            let survey = volumes.threads.run(move || surveyed.survey(listing)).await;
            if volumes.ledger.end_survey(&key, store, survey) {
                volumes.wake.notify_one();
            }
            drop(lock);
        });
        _ = timeout(patience, survey).await;
    }
}
