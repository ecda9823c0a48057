//! How long to wait after a failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Doubles from 100 ms.
#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        Backoff(delays.without_max_delay().without_max_times().build())
    }
}

impl Backoff {
    /// Counts a failure, and says how long to wait.
    pub fn fail(&mut self, ceiling: Duration) -> Duration {
        self.0.next().unwrap_or(ceiling).min(ceiling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_ceiling_and_stay_there() {
        let mut backoff = Backoff::default();
        let delays: Vec<u128> = (0..100).map(|_| backoff.fail(Duration::from_secs(1)).as_millis()).collect();
        assert_eq!(delays[..5], [100, 200, 400, 800, 1000]);
        assert_eq!(delays[99], 1000);
    }
}
