//! The agent's loop.

use std::time::{Duration, Instant};

use lso_cluster::{Context, Wake, blocking};
use tokio::time::{sleep, timeout_at};

use crate::apply::Agent;
use crate::jobs::Jobs;
use crate::observe::Observer;
use crate::plan::plan;
use crate::records::Records;
use crate::{Error, Settings, metrics};

/// The least time between passes, which batches a burst of claims.
const PACE: Duration = Duration::from_millis(50);
/// No event tells of free space, of a disk that is mounted again, or of a directory that someone removes.
const RESURVEY: Duration = Duration::from_secs(60);
const RESURVEY_IN_TROUBLE: Duration = Duration::from_secs(2);

/// Runs until it is dropped, or the container has to be restarted.
pub async fn run(context: Context, settings: Settings) -> Result<(), Error> {
    let (wake, state_dir) = (Wake::default(), settings.state_dir.clone());
    let records = blocking(move || Records::open(&state_dir)).await?;
    let observer = Observer::start(&context, &settings, &wake).await;
    context.health.set_ready();

    let agent = Agent::new(context.clone(), settings, observer, records);
    let (mut jobs, mut mandate) = (Jobs::new(&agent, &wake), None);
    loop {
        let started = Instant::now();
        jobs.reap();
        if agent.records.are_removed() {
            return Err(Error::RecordsRemoved);
        }
        if std::mem::replace(&mut mandate, agent.observer.mandate()) != mandate {
            jobs.retry_now();
        }
        let observed = context.health.watch(agent.observe()).await?;
        jobs.start(observed.as_ref().map(plan).unwrap_or_default());
        context.metrics.publish(observed.iter().flat_map(|observed| metrics::samples(observed, jobs.failing())));
        context.metrics.observe_pass(started.elapsed());

        let in_trouble = observed.is_some_and(|observed| {
            observed.surveys.keys().any(|base| observed.usable(base).is_err())
                || (!observed.orders.is_empty() && observed.leftovers().next().is_some())
        });
        let resurvey = Instant::now() + if in_trouble { RESURVEY_IN_TROUBLE } else { RESURVEY };
        let deadline = jobs.next_retry().map_or(resurvey, |retry| retry.min(resurvey));
        let _ = tokio::join!(sleep(PACE), timeout_at(deadline.into(), wake.notified()));
    }
}
