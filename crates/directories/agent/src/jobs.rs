//! Runs jobs beside the loop: one at a time for each volume, again after a failure, and saying each thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::text::error_chain;
use lso_api::{DiskReason, EventReason, Finding, Reason, volume};
use lso_cluster::{Retries, Wake};
use lso_directory_plan::{Job, Plan};
use tokio::task::JoinSet;

use crate::Error;
use crate::apply::Agent;

const LONGEST_RETRY: Duration = Duration::from_secs(120);

type Kind = (Discriminant<Job>, Option<Reason>);

/// Everything in it is by the volume's name.
pub struct Jobs {
    agent: Arc<Agent>,
    wake: Wake,
    tasks: JoinSet<(String, Job, Result<(), Error>)>,
    running: BTreeSet<String>,
    /// A failure's finding is the last one that was announced.
    retries: Retries<Kind>,
    /// A refusal changes nothing that would take it out of the plan.
    refused: BTreeMap<String, Kind>,
}

impl Jobs {
    pub fn new(agent: &Arc<Agent>, wake: &Wake) -> Self {
        let (tasks, running, retries, refused) = Default::default();
        Jobs { agent: agent.clone(), wake: wake.clone(), tasks, running, retries, refused }
    }

    /// Call this before observing, and not between it and [`Jobs::start`]: a job that ends meanwhile is planned again
    /// from the old state, and must still count as running.
    pub fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            let (name, job, outcome) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            self.running.remove(&name);
            match outcome {
                Ok(()) => {
                    self.retries.succeed(&name);
                    self.refused.extend(matches!(job, Job::Refuse { .. }).then(|| (name, kind(&job))));
                }
                Err(error) => {
                    let finding = self.report(&name, &job, &error).or_else(|| self.retries.finding(&name).cloned());
                    self.retries.fail(&name, kind(&job), finding, LONGEST_RETRY, self.agent.clock.now());
                }
            }
        }
    }

    pub fn start(&mut self, plan: Plan, now: Timestamp) {
        let is_planned = |name: &str, work: &Kind| plan.get(name).map(kind).as_ref() == Some(work);
        self.retries.retain(|name, failure| self.running.contains(name) || is_planned(name, &failure.work));
        self.refused.retain(|name, work| is_planned(name, work));
        for (name, job) in plan {
            let has_to_wait = self.refused.contains_key(&name) || self.retries.waiting(&name, now).is_some();
            if has_to_wait || !self.running.insert(name.clone()) {
                continue;
            }
            if let Job::Provision { draft, .. } = &job {
                self.agent.records.drafts.reserve(&name, draft.clone());
            }
            let (agent, wake) = (self.agent.clone(), self.wake.clone());
            self.tasks.spawn(async move {
                let outcome = agent.perform(&name, &job, now).await;
                // The runtime has one thread, so this task has ended by the time that the loop looks.
                wake.notify_one();
                (name, job, outcome)
            });
        }
    }

    /// Someone has changed the config, perhaps to fix what failed.
    pub fn retry_now(&mut self) {
        self.retries.retain(|name, _| self.running.contains(name));
    }

    pub fn next_retry(&self, after: Timestamp) -> Option<Timestamp> {
        self.retries.next(after)
    }

    /// The volumes whose job has failed for a reason that was worth an event.
    pub fn failing(&self) -> impl Iterator<Item = &str> {
        self.retries.failures().filter(|(_, failure)| failure.finding.is_some()).map(|(name, _)| name.as_str())
    }

    /// Returns the finding, if the failure is worth an event.
    fn report(&self, name: &str, job: &Job, error: &Error) -> Option<Finding> {
        let message = error_chain(error);
        if matches!(error, Error::Overtaken) || matches!(error, Error::Cluster(error) if error.is_stale()) {
            tracing::debug!(volume = name, error = message, "the plan was stale");
            return None;
        }
        self.agent.context.metrics.count_error();
        let (about, finding) = match job {
            Job::Provision { order, .. } => (order.claim.reference(), DiskReason::ProvisioningFailed.because(message)),
            Job::Delete { volume, .. } => {
                (volume::reference(&volume.name, &volume.uid), EventReason::VolumeFailedDelete.because(message))
            }
            _ => {
                tracing::warn!(volume = name, error = message, "job failed");
                return None;
            }
        };
        if self.retries.finding(name) != Some(&finding) {
            self.agent.announce(about, true, finding.clone());
        }
        Some(finding)
    }
}

fn kind(job: &Job) -> Kind {
    (discriminant(job), if let Job::Refuse { finding, .. } = job { Some(finding.reason) } else { None })
}
