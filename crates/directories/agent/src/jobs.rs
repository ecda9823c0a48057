//! Runs jobs beside the loop: one at a time for each volume, again after a failure, and saying each thing once.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lso_api::text::error_chain;
use lso_api::{Reason, volume};
use lso_cluster::{Backoff, Wake};
use tokio::task::JoinSet;

use crate::Error;
use crate::apply::Agent;
use crate::plan::{Job, Plan};

const LONGEST_RETRY: Duration = Duration::from_secs(120);

pub struct Jobs {
    agent: Arc<Agent>,
    wake: Wake,
    tasks: JoinSet<(String, Job, Result<(), Error>)>,
    attempts: BTreeMap<String, Attempt>,
}

/// The course of one kind of job for one volume.
struct Attempt {
    kind: (Discriminant<Job>, Option<Reason>),
    state: State,
    backoff: Backoff,
    /// The last failure that was announced.
    complaint: Option<String>,
}

#[derive(PartialEq)]
enum State {
    Running,
    RetryAt(Instant),
    /// A refusal, which changes nothing that would take it out of the plan.
    Said,
}

impl Jobs {
    pub fn new(agent: &Arc<Agent>, wake: &Wake) -> Self {
        Jobs { agent: agent.clone(), wake: wake.clone(), tasks: JoinSet::new(), attempts: BTreeMap::new() }
    }

    /// Call this before observing, and not between it and [`Jobs::start`]: a job that ends meanwhile is planned again
    /// from the old state, and must still count as running.
    pub fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            let (name, job, outcome) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            let Some(mut attempt) = self.attempts.remove(&name) else { continue };
            attempt.state = match outcome {
                Ok(()) if matches!(job, Job::Refuse { .. }) => State::Said,
                Ok(()) => continue,
                Err(error) => {
                    self.report(&name, &job, &error, &mut attempt.complaint);
                    State::RetryAt(Instant::now() + attempt.backoff.fail(LONGEST_RETRY))
                }
            };
            self.attempts.insert(name, attempt);
        }
    }

    pub fn start(&mut self, plan: Plan) {
        self.attempts
            .retain(|name, attempt| attempt.state == State::Running || plan.get(name).map(kind) == Some(attempt.kind));
        let now = Instant::now();
        for (name, job) in plan {
            let fresh = || Attempt {
                kind: kind(&job),
                state: State::RetryAt(now),
                backoff: Backoff::default(),
                complaint: None,
            };
            let attempt = self.attempts.entry(name.clone()).or_insert_with(fresh);
            if !matches!(attempt.state, State::RetryAt(time) if time <= now) {
                continue;
            }
            attempt.state = State::Running;
            if let Job::Provision { draft, .. } = &job {
                self.agent.records.drafts.reserve(&name, draft.clone());
            }
            let (agent, wake) = (self.agent.clone(), self.wake.clone());
            self.tasks.spawn(async move {
                let outcome = agent.perform(&name, &job).await;
                // The runtime has one thread, so this task has ended by the time that the loop looks.
                wake.notify_one();
                (name, job, outcome)
            });
        }
    }

    /// Someone has changed the config, perhaps to fix what failed.
    pub fn retry_now(&mut self) {
        self.attempts.retain(|_, attempt| !matches!(attempt.state, State::RetryAt(_)));
    }

    pub fn next_retry(&self) -> Option<Instant> {
        let times = self
            .attempts
            .values()
            .map(|attempt| if let State::RetryAt(time) = attempt.state { Some(time) } else { None });
        times.flatten().min()
    }

    /// The volumes whose job has failed for a reason that was worth an event.
    pub fn failing(&self) -> impl Iterator<Item = &str> {
        self.attempts.iter().filter(|(_, attempt)| attempt.complaint.is_some()).map(|(name, _)| name.as_str())
    }

    fn report(&self, name: &str, job: &Job, error: &Error, complaint: &mut Option<String>) {
        let message = error_chain(error);
        if matches!(error, Error::Overtaken) || matches!(error, Error::Cluster(error) if error.is_stale()) {
            return tracing::debug!(volume = name, error = message, "the plan was stale");
        }
        self.agent.context.metrics.count_error();
        let (about, reason) = match job {
            Job::Provision { order, .. } => (order.claim.reference(), Reason::ProvisioningFailed),
            Job::Delete { volume, .. } => (volume::reference(&volume.name, &volume.uid), Reason::VolumeFailedDelete),
            _ => return tracing::warn!(volume = name, error = message, "job failed"),
        };
        if complaint.replace(message.clone()).as_ref() != Some(&message) {
            self.agent.announce(about, true, reason.because(message));
        }
    }
}

fn kind(job: &Job) -> (Discriminant<Job>, Option<Reason>) {
    (discriminant(job), if let Job::Refuse { finding, .. } = job { Some(finding.reason) } else { None })
}
