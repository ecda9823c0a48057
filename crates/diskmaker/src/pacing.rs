//! When a node writes a status that has changed.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use lso_cluster::Backoff;

const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// A write waits for the node to settle, so that states that last a moment cost none, but not past its patience.
pub struct Pacing {
    patience: Duration,
    /// When the next write is due, settled or not. `None` while the stored status is current.
    due: Option<Timestamp>,
    /// Set after a failed write.
    backoff: Option<Backoff>,
}

impl Pacing {
    pub fn new(patience: Duration) -> Self {
        Pacing { patience, due: None, backoff: None }
    }

    pub fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// Whether to write now, given that the stored status is out of date.
    pub fn allows(&mut self, now: Timestamp, is_settled: bool) -> bool {
        now >= *self.due.get_or_insert(now + self.patience) || (is_settled && !self.is_failing())
    }

    pub fn is_failing(&self) -> bool {
        self.backoff.is_some()
    }

    pub fn fail(&mut self, now: Timestamp) {
        self.due = Some(now + self.backoff.get_or_insert_default().fail(LONGEST_RETRY));
    }

    /// The stored status is current.
    pub fn rest(&mut self) {
        *self = Pacing::new(self.patience);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_waits_until_settled_or_out_of_patience_and_after_a_failure_for_its_retry() {
        let (patience, start) = (Duration::from_secs(2), Timestamp::UNIX_EPOCH);
        let mut pacing = Pacing::new(patience);
        assert!(!pacing.allows(start, false) && pacing.allows(start, true) && pacing.allows(start + patience, false));
        pacing.fail(start);
        assert!(!pacing.allows(start, true) && pacing.allows(pacing.due().unwrap(), false));
        pacing.rest();
        assert!(pacing.due().is_none() && pacing.allows(start, true));
    }
}
