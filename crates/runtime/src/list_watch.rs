//! Lists the objects of one kind, watches them, and lists them anew when the watch has expired.
//!
//! A burst of writes can expire the watches of all nodes at once. kube's watcher would then ask for the latest state,
//! for which an older control plane decodes the whole kind from etcd once for each node, and stalls. Its only other
//! choice is any state, which may go back in time. We ask for a state no older than ours, which comes from the cache.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::{Api, Resource};
use kube_runtime::utils::Backoff;
use kube_runtime::watcher::{Config, DefaultBackoff, Event};
use lso_api::text;
use serde::de::DeserializeOwned;
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};

use crate::request::PAGE_SIZE;

/// For each page. A busy API server may queue a request for 15 s before it begins on it.
const LIST_DEADLINE: Duration = Duration::from_secs(30);
/// The API server ends each watch after this time, so one that is silent for longer has lost its connection.
const WATCH_SECONDS: u32 = 290;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// The cache of another API server may never reach our version, so later tries ask for the latest state.
const TRIES_OF_THE_CACHE: usize = 2;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Failed(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    TimedOut(#[from] Elapsed),
}

pub(crate) trait Observer<K> {
    fn observe(&mut self, event: Event<K>);

    /// The newest version that it has, from the watch or from elsewhere.
    fn newest_version(&self) -> u64;
}

pub(crate) struct ListWatch<K, O> {
    api: Api<K>,
    selection: Config,
    observer: O,
    /// How far the observer has been told of every change. `None` until the first list.
    version: Option<String>,
    backoff: DefaultBackoff,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static, O: Observer<K>> ListWatch<K, O> {
    pub fn new(api: Api<K>, selection: Config, observer: O) -> Self {
        ListWatch { api, selection, observer, version: None, backoff: DefaultBackoff::default() }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let mut failures = 0;
            while let Err(error) = self.list(failures < TRIES_OF_THE_CACHE).await {
                failures += 1;
                self.back_off("list", error).await;
            }
            loop {
                match self.watch().await {
                    Ok(()) => {}
                    Err(Error::Failed(kube::Error::Api(status))) if status.code == 410 => break,
                    Err(error) => self.back_off("watch", error).await,
                }
            }
            tracing::debug!(url = self.api.resource_url(), "watch expired");
            self.pause().await;
        }
    }

    async fn list(&mut self, from_cache: bool) -> Result<(), Error> {
        let watched = self.version.as_deref().filter(|_| from_cache).map(parse_version);
        let oldest_accepted = watched.map(|watched| watched.max(self.observer.newest_version()));
        let mut params = ListParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            limit: Some(self.selection.page_size.unwrap_or(PAGE_SIZE).min(PAGE_SIZE)),
            resource_version: oldest_accepted.map(|version| version.to_string()),
            version_match: oldest_accepted.map(|_| VersionMatch::NotOlderThan),
            ..ListParams::default()
        };
        self.observer.observe(Event::Init);
        loop {
            let page = timeout(LIST_DEADLINE, Box::pin(self.api.list(&params))).await??;
            page.items.into_iter().for_each(|object| self.observer.observe(Event::InitApply(object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.advance(page.metadata.resource_version, Event::InitDone);
                return Ok(());
            }
        }
    }

    /// Returns when the API server ends the watch.
    async fn watch(&mut self) -> Result<(), Error> {
        let params = WatchParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let version = self.version.clone().unwrap_or_default();
        let mut events = timeout(WATCH_DEADLINE, Box::pin(self.api.watch(&params, &version))).await??.boxed();
        while let Some(event) = timeout(WATCH_DEADLINE, events.next()).await? {
            match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    self.advance(object.meta().resource_version.clone(), Event::Apply(object));
                }
                Ok(WatchEvent::Deleted(object)) => {
                    self.advance(object.meta().resource_version.clone(), Event::Delete(object));
                }
                Ok(WatchEvent::Bookmark(bookmark)) => self.version = Some(bookmark.metadata.resource_version),
                Ok(WatchEvent::Error(status)) => return Err(kube::Error::Api(status.boxed()).into()),
                // A new watch would never get past an event that cannot be read. A broken stream ends by itself.
                Err(error) => self.back_off("watch", error.into()).await,
            }
        }
        Ok(())
    }

    fn advance(&mut self, version: Option<String>, event: Event<K>) {
        self.version = version;
        self.observer.observe(event);
        self.backoff.reset();
    }

    async fn back_off(&mut self, verb: &str, error: Error) {
        tracing::warn!(url = self.api.resource_url(), error = text::error_chain(&error), "{verb} failed; retrying");
        self.pause().await;
    }

    /// For a time that grows and is partly random, so that the nodes do not all ask at once.
    async fn pause(&mut self) {
        sleep(self.backoff.next().unwrap_or(LIST_DEADLINE)).await;
    }
}

/// Resource versions of one kind are ordered integers on every conformant API server.
pub(crate) fn parse_version(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}
