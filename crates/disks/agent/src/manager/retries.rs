//! When a task that failed may run again.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_api::Finding;
use lso_cluster::Backoff;
use lso_planner::{Step, Task};

const LONGEST: Duration = Duration::from_secs(30);
/// A failed wipe may have written for hours, and will likely fail again.
const LONGEST_FOR_WIPE: Duration = Duration::from_secs(300);
/// No disk needs this many passes in a row. More means that something undoes our steps.
const STREAK: u32 = 20;

pub type StepKind = Discriminant<Step>;

#[derive(Default)]
pub struct Retries {
    failures: BTreeMap<String, Failure>,
    streaks: BTreeMap<String, u32>,
}

struct Failure {
    step: StepKind,
    /// `None` if the plan was only stale, which is nobody's concern.
    finding: Option<Finding>,
    backoff: Backoff,
    retry_at: Timestamp,
}

impl Retries {
    pub fn fail(&mut self, key: &str, step: &Step, finding: Option<Finding>, now: Timestamp) {
        let mut backoff = self.failures.remove(key).map(|failure| failure.backoff).unwrap_or_default();
        let retry_at = now + backoff.fail(if matches!(step, Step::Wipe(_)) { LONGEST_FOR_WIPE } else { LONGEST });
        self.failures.insert(key.to_owned(), Failure { step: discriminant(step), finding, backoff, retry_at });
    }

    /// A task that has run to its end. One that started a wipe has yet to succeed.
    pub fn complete(&mut self, task: &Task, now: Timestamp) {
        let streak = self.streaks.entry(task.key.clone()).or_default();
        *streak += 1;
        match task.steps.last() {
            Some(last) if *streak > STREAK => self.fail(&task.key, last, None, now),
            _ if task.steps.iter().any(|step| matches!(step, Step::Wipe(_))) => {}
            _ => self.succeed(&task.key),
        }
    }

    pub fn succeed(&mut self, key: &str) {
        self.failures.remove(key);
    }

    /// Only a task with the step that failed has to wait, so nothing else for the disk is held up.
    pub fn is_due(&self, task: &Task, now: Timestamp) -> bool {
        let waiting = self.failures.get(&task.key).filter(|failure| now < failure.retry_at);
        waiting.is_none_or(|failure| task.steps.iter().all(|step| discriminant(step) != failure.step))
    }

    /// Forgets whatever is no longer being tried.
    pub fn retain(&mut self, is_pending: impl Fn(&str) -> bool) {
        self.failures.retain(|key, _| is_pending(key));
        self.streaks.retain(|key, _| is_pending(key));
    }

    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        self.failures.values().map(|failure| failure.retry_at).filter(|time| *time > after).min()
    }

    pub fn findings(&self) -> BTreeMap<String, Finding> {
        self.failures.iter().filter_map(|(key, failure)| Some((key.clone(), failure.finding.clone()?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(step: Step) -> Task {
        Task { key: "disk".into(), steps: vec![step] }
    }

    #[test]
    fn a_failed_step_waits_ever_longer_and_holds_up_no_other() {
        let (lock, unlink) = (task(Step::Lock { name: "a".into() }), task(Step::Unlink { link: "b".into() }));
        let (mut retries, now) = (Retries::default(), Timestamp::UNIX_EPOCH);
        retries.fail("disk", &lock.steps[0], None, now);
        let first = retries.next(now).unwrap();
        assert!(!retries.is_due(&lock, now) && retries.is_due(&lock, first) && retries.is_due(&unlink, now));
        retries.fail("disk", &lock.steps[0], None, now);
        assert!(retries.next(now).unwrap() > first);
    }

    #[test]
    fn a_step_that_succeeds_for_ever_is_slowed_down() {
        let (lock, mut retries, now) =
            (task(Step::Lock { name: "a".into() }), Retries::default(), Timestamp::UNIX_EPOCH);
        let runs = (0..100).take_while(|_| {
            retries.complete(&lock, now);
            retries.is_due(&lock, now)
        });
        assert_eq!(runs.count(), STREAK as usize);
    }
}
