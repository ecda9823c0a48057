//! How long to wait after a failure.

use std::time::Duration;

/// Doubles from 100 ms up to a ceiling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);

    /// Counts a failure, and says how long to wait.
    pub fn fail(&mut self, ceiling: Duration) -> Duration {
        let delay = Self::FIRST.saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        delay.min(ceiling)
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
