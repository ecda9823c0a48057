//! What `/healthz` and `/readyz` answer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// Every request has a deadline, so a pass that takes this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ready: bool,
    /// When each pass began, for as long as it runs.
    passes: Vec<Weak<Instant>>,
}

impl Health {
    /// The role has read what it needs from the cluster.
    pub fn set_ready(&self) {
        self.state().ready = true;
    }

    pub fn is_ready(&self) -> bool {
        self.state().ready
    }

    /// Runs one pass of a reconciler under the watchdog.
    pub async fn watch<T>(&self, pass: impl Future<Output = T>) -> T {
        let began = Arc::new(Instant::now());
        self.state().passes.retain(|pass| pass.strong_count() > 0);
        self.state().passes.push(Arc::downgrade(&began));
        pass.await
    }

    pub fn is_alive(&self) -> bool {
        self.state().passes.iter().filter_map(Weak::upgrade).all(|began| began.elapsed() < STUCK_AFTER)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
