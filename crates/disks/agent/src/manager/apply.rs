//! Performs tasks.

use std::cell::RefCell;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{Api, ResourceExt};
use lso_api::names::{self, annotation, label};
use lso_api::text::error_chain;
use lso_api::volume::Volume;
use lso_api::{Finding, Reason};
use lso_cluster::{self as cluster, Context, StateError};
use lso_planner::{Event, NodeState, Record, Step, Task, VolumeRef};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::announcer::Announcer;
use super::observe::Observer;
use super::store::Store;
use super::wipes::Wipes;
use crate::node::{LinkError, LinkRoot};

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("the cluster has changed since the plan was made")]
    Stale,
    #[error("claim {0} still names the volume; delete it to have the disk erased")]
    Claimed(String),
    #[error(transparent)]
    Cluster(cluster::Error),
    #[error(transparent)]
    Store(#[from] StateError),
    #[error(transparent)]
    Link(#[from] LinkError),
}

impl From<cluster::Error> for StepError {
    fn from(error: cluster::Error) -> Self {
        if error.is_stale() { StepError::Stale } else { StepError::Cluster(error) }
    }
}

impl StepError {
    pub fn finding(&self) -> Option<Finding> {
        let reason = match self {
            StepError::Stale => return None,
            StepError::Claimed(_) => Reason::ClaimStillExists,
            StepError::Store(_) => Reason::RecordsUnusable,
            StepError::Cluster(_) | StepError::Link(_) => Reason::ProvisioningFailed,
        };
        Some(reason.because(error_chain(self)))
    }
}

/// One pass's tasks run side by side on one thread. No borrow is held across an await.
pub struct Applier<'a> {
    pub context: &'a Context,
    pub observer: &'a Observer,
    pub store: &'a Store,
    pub link_root: &'a LinkRoot,
    pub announcer: &'a Announcer,
    pub observed: RefCell<&'a mut NodeState>,
    pub wipes: RefCell<&'a mut Wipes>,
    /// For each PV of this node that a claim names, that claim. One live list serves all releases of a pass.
    pub claims: OnceCell<BTreeMap<String, String>>,
}

impl Applier<'_> {
    pub async fn run<'t>(&self, task: &'t Task) -> Result<(), (&'t Step, StepError)> {
        for step in &task.steps {
            tracing::debug!(task = task.key, ?step, "step");
            self.perform(step).await.map_err(|error| (step, error))?;
        }
        Ok(())
    }

    async fn perform(&self, step: &Step) -> Result<(), StepError> {
        let observer = self.observer;
        let (volumes, device_links) = (observer.volumes.api(), &observer.device_links);
        match step {
            Step::Save(record) => self.save(record).await?,
            Step::Drop { record } => {
                self.store.remove(record).await?;
                self.observed.borrow_mut().ledger.records.remove(record);
            }
            Step::Link { link, target } => self.link_root.link(link, target)?,
            Step::Unlink { link } => self.link_root.unlink(link)?,

            Step::Confirm(VolumeRef { name, version, .. }) => self.confirm(name, Some(version)).await?,
            Step::ConfirmAbsent { volume } => self.confirm(volume, None).await?,
            Step::ConfirmUnclaimed { volume } => {
                if let Some(claim) = self.claims.get_or_try_init(|| self.list_claims()).await?.get(volume) {
                    return Err(StepError::Claimed(claim.clone()));
                }
            }
            Step::Offer { manifest, record } => self.offer(manifest, record).await?,
            Step::Patch(volume, patch) => {
                let mut patch = patch.clone();
                patch["metadata"]["resourceVersion"] = volume.version.as_str().into();
                self.change_volume(&volume.name, cluster::merge(volumes, &volume.name, &patch).await.map(Some)).await?;
            }
            Step::Delete(VolumeRef { name, uid, version }) => {
                self.change_volume(name, cluster::delete(volumes, name, Some(uid), Some(version)).await).await?;
            }

            Step::Lock { name } => self.lock(name).await?,
            Step::Unlock { name } => {
                cluster::delete(observer.leases.api(), name, None, None).await?;
                observer.leases.forget(Some(&self.context.namespace), name);
            }
            Step::Wipe(permit) => self.wipes.borrow_mut().accept((**permit).clone()),

            Step::ApplyDeviceLink { manifest } => device_links.put(cluster::apply(device_links.api(), manifest).await?),
            Step::WriteDeviceLinkStatus { name, uid, status } => {
                device_links.put(cluster::write_status(device_links.api(), name, uid, status).await?);
            }
            Step::DeleteDeviceLink { name, uid } => {
                cluster::delete(device_links.api(), name, Some(uid), None).await?;
                device_links.forget(Some(&self.context.namespace), name);
            }
            Step::ClearDecision { hold } => {
                let key = format!("{}{hold}", annotation::DECISION_PREFIX);
                let patch = json!({ "metadata": { "annotations": { key: null } } });
                observer.report.put(cluster::merge(observer.report.api(), &self.node(), &patch).await?);
            }
            Step::Announce(notice) => self.announcer.announce(&self.observed.borrow(), notice),
        }
        Ok(())
    }

    fn node(&self) -> String {
        self.observed.borrow().node.name.clone()
    }

    async fn save(&self, record: &Record) -> Result<(), StateError> {
        self.store.save(record.clone()).await?;
        super::note_saved(&mut self.observed.borrow_mut(), record.clone());
        Ok(())
    }

    /// A live read, which also puts the cache right. A PV of another node is noted, and counts as absent.
    async fn read_volume(&self, name: &str) -> Result<Option<String>, StepError> {
        let mut live = cluster::get(self.observer.volumes.api(), name).await?;
        let mut observed = self.observed.borrow_mut();
        if live.take_if(|live| !observed.is_ours(&Volume::from(live.clone()))).is_some() {
            observed.foreign_names.insert(name.to_owned());
            return Ok(None);
        }
        let version = live.as_ref().and_then(ResourceExt::resource_version);
        self.observer.note_volume(name, live);
        Ok(version)
    }

    async fn confirm(&self, name: &str, version: Option<&String>) -> Result<(), StepError> {
        if self.read_volume(name).await?.as_ref() == version { Ok(()) } else { Err(StepError::Stale) }
    }

    /// Takes in the outcome of a write to a PV. If the PV was not as planned, reads it for the next plan.
    async fn change_volume(
        &self,
        name: &str,
        outcome: Result<Option<PersistentVolume>, cluster::Error>,
    ) -> Result<String, StepError> {
        match outcome.map_err(StepError::from) {
            Ok(Some(volume)) => {
                let uid = volume.uid().unwrap_or_default();
                self.observer.note_volume(name, Some(volume));
                Ok(uid)
            }
            Ok(None) | Err(StepError::Stale) => self.read_volume(name).await.and(Err(StepError::Stale)),
            Err(error) => Err(error),
        }
    }

    /// A crash between the two steps leaves a PV that the next plan adopts.
    async fn offer(&self, manifest: &Value, record: &Record) -> Result<(), StepError> {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let uid =
            self.change_volume(name, cluster::create(self.observer.volumes.api(), manifest).await.map(Some)).await?;
        Ok(self.save(&record.after(Event::VolumeCreated { volume: &uid })).await?)
    }

    /// Any claim in the cluster may name a PV, and the API cannot select them by it.
    async fn list_claims(&self) -> Result<BTreeMap<String, String>, cluster::Error> {
        let naming_ours = |claim: PersistentVolumeClaim| {
            let name = format!("{}/{}", claim.namespace()?, claim.name_any());
            let volume = claim.spec?.volume_name?;
            self.observed.borrow().volumes.contains_key(&volume).then_some((volume, name))
        };
        Ok(cluster::list_all(&Api::all(self.context.client.clone()), naming_ours).await?.into_iter().collect())
    }

    /// Creation is atomic, so of the nodes that reach a disk, exactly one gets its lock.
    async fn lock(&self, name: &str) -> Result<(), StepError> {
        let (leases, node) = (&self.observer.leases, self.node());
        let lease = json!({
            "metadata": { "name": name, "labels": { label::NODE: names::label_value(&node) } },
            "spec": { "holderIdentity": node },
        });
        let lease = match cluster::create(leases.api(), &lease).await {
            Err(error) if error.is_conflict() => cluster::get(leases.api(), name).await?.ok_or(StepError::Stale)?,
            created => created?,
        };
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone()).unwrap_or_default();
        if holder != node {
            self.observed.borrow_mut().foreign_locks.insert(name.to_owned(), holder);
            return Err(StepError::Stale);
        }
        leases.put(lease);
        Ok(())
    }
}
