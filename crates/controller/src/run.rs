//! The controller's loop.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use lso_api::names;
use lso_api::text::error_chain;
use lso_cluster::{self as cluster, Backoff, Context, Wake};
use tokio::time::{sleep, timeout};

use crate::apply::Applier;
use crate::election::Election;
use crate::metrics;
use crate::objects::Key;
use crate::observe::Observer;
use crate::plan::{Step, next_change, plan};
use crate::settings::Settings;
use crate::snapshot::Snapshot;

const LONGEST_RETRY: Duration = Duration::from_secs(60);
const RESYNC: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the agents' image in the operator's own pod {pod:?}; set DISKMAKER_IMAGE")]
    NoImage { pod: String, source: Option<cluster::Error> },
    #[error("the leader lease was lost")]
    LeadershipLost,
}

/// Runs until `shutdown` resolves or leadership is lost.
pub async fn run(context: Context, settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let mut election = settings.leader_elect.then(|| Election::new(&context.client, &settings.pod_name));
    let outcome = tokio::select! {
        outcome = lead(&context, settings, election.as_mut()) => outcome,
        () = shutdown => Ok(()),
    };
    if let Some(election) = election
        && let Err(error) = election.release().await
    {
        tracing::warn!(error = error_chain(&error), "the next leader has to wait for the lease to expire");
    }
    outcome
}

async fn lead(context: &Context, mut settings: Settings, election: Option<&mut Election>) -> Result<(), Error> {
    let wake = Wake::default();
    // A standby watches too: it is then ready in truth, and takes over at once.
    let observer = Observer::start(&context.client, &context.namespace, &settings, &wake).await;
    if settings.agents.image.is_empty() {
        inherit_image(context, &mut settings).await?;
    }
    context.health.set_ready();

    let reconciler = Reconciler { applier: Applier::new(context), observer, settings, failures: BTreeMap::new() };
    let Some(election) = election else { return reconciler.run(context, &wake).await };
    election.acquire().await;
    tokio::select! {
        outcome = reconciler.run(context, &wake) => outcome,
        () = election.hold() => Err(Error::LeadershipLost),
    }
}

async fn inherit_image(context: &Context, settings: &mut Settings) -> Result<(), Error> {
    let no_image = |source| Error::NoImage { pod: settings.pod_name.clone(), source };
    let pods = Api::<Pod>::default_namespaced(context.client.clone());
    let pod = cluster::get(&pods, &settings.pod_name).await.map_err(|error| no_image(Some(error)))?;
    let pod = pod.and_then(|pod| pod.spec).unwrap_or_default();
    let ours = pod.containers.iter().find(|container| container.name == names::OPERATOR).or(pod.containers.first());
    settings.agents.image = ours.and_then(|container| container.image.clone()).ok_or_else(|| no_image(None))?;
    if settings.agents.image_pull_secrets.is_empty() {
        settings.agents.image_pull_secrets =
            pod.image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect();
    }
    Ok(())
}

struct Reconciler {
    observer: Observer,
    applier: Applier,
    settings: Settings,
    failures: BTreeMap<Key, String>,
}

impl Reconciler {
    async fn run(mut self, context: &Context, wake: &Wake) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let mut snapshot = self.observer.snapshot(&self.settings, Timestamp::now());
            snapshot.failures = std::mem::take(&mut self.failures);
            context.metrics.publish(metrics::samples(&snapshot));
            let succeeded = self.pass(context, &snapshot).await;
            context.metrics.observe_pass(started.elapsed());

            let mut pause =
                next_change(&snapshot).map_or(RESYNC, |time| time.duration_since(snapshot.now).unsigned_abs());
            if !succeeded {
                pause = pause.min(backoff.fail(LONGEST_RETRY));
            } else {
                backoff = Backoff::default();
            }
            if self.failures != snapshot.failures {
                // The status has yet to say so.
                wake.notify_one();
            }
            let pace = pace(snapshot.reports.len());
            drop(snapshot);
            let _ = tokio::join!(sleep(pace), timeout(pause, wake.notified()));
        }
    }

    /// Returns whether every step succeeded.
    async fn pass(&mut self, context: &Context, snapshot: &Snapshot) -> bool {
        let mut succeeded = true;
        for sequence in plan(snapshot) {
            for step in sequence {
                let written = match &step {
                    Step::Apply(object) | Step::Replace(object) | Step::CreateClass(object) => Some(object.key.clone()),
                    _ => None,
                };
                let Err(error) = context.health.watch(self.applier.perform(step, &self.observer)).await else {
                    continue;
                };
                succeeded = false;
                let message = error_chain(&error);
                if error.is_conflict() || (error.is_not_found() && written.is_none()) {
                    tracing::debug!(error = message, "the snapshot was stale");
                } else {
                    tracing::warn!(error = message, "step failed");
                    context.metrics.count_error();
                    self.failures.extend(written.map(|key| (key, message)));
                }
                break;
            }
        }
        succeeded
    }
}

/// The least time between passes, which batches status writes. Every agent's watch gets each of them.
fn pace(agents: usize) -> Duration {
    Duration::from_millis(agents.clamp(250, 1000) as u64)
}
