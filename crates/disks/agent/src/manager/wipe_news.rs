//! Puts the progress and the outcome of wipes on record.

use lso_api::text::error_chain;
use lso_api::{Finding, Reason};
use lso_blockdev::{OpenError, WipeError};
use lso_planner::{Event, Notice, Permit, Stage, Step, Subject};

use super::wipes::{self, Failure, News};
use super::{Manager, records_unusable, save};

impl Manager {
    pub(super) async fn take_wipe_news(&mut self) {
        while let Some((permit, news)) = self.wipes.take_news() {
            if matches!(news, News::Finished(_)) {
                self.node.disk_written(&mut self.observed.machine, permit.device());
            }
            if let Err(finding) = self.record_wipe_news(&permit, news).await {
                if let Some(finding) = &finding {
                    tracing::warn!(disk = permit.device(), error = finding.message, "wipe failed");
                    self.wipe_failures.inc();
                }
                self.retries.fail(
                    permit.record(),
                    &Step::Wipe(Box::new((*permit).clone())),
                    finding,
                    self.node.clock.now(),
                );
            }
        }
    }

    /// An error with no finding is one that the next plan will explain better.
    async fn record_wipe_news(&mut self, permit: &Permit, news: News) -> Result<(), Option<Finding>> {
        let (Some(store), Some(record)) = (&self.store, self.observed.ledger.records.get(permit.record()).cloned())
        else {
            return Ok(());
        };
        // The record has moved on, so this wipe must not be credited to it.
        let Stage::Wiping(wipe) = &record.stage else { return Ok(()) };
        let mut save = async |record| save(store, &mut self.observed, record).await.map_err(records_unusable);
        let at = |position| record.after(Event::WipeReached(position));
        match news {
            // Progress is no success: a wipe that fails at its end must still back off.
            News::Progress(position) if position <= wipe.position => return Ok(()),
            News::Progress(position) => return Ok(save(at(position)).await?),
            News::Finished(Ok(how)) => {
                save(record.after(Event::Erased)).await?;
                let finding = Reason::DiskErased.because(wipes::describe(permit, how));
                let erased = Notice { about: Subject::owner_of(&record), warning: false, finding };
                self.announcer.announce(&self.observed, &erased);
            }
            News::Finished(Err(Failure::Wipe(WipeError::Stopped))) => {}
            News::Finished(Err(Failure::Wipe(WipeError::Open(OpenError::InUse(_) | OpenError::Missing)))) => {
                return Err(None);
            }
            News::Finished(Err(failure)) => {
                if matches!(failure, Failure::Wipe(WipeError::NotZero { .. })) {
                    save(at(0)).await?;
                }
                return Err(Some(Reason::WipeFailed.because(format!(
                    "cannot erase {}: {}",
                    permit.device(),
                    error_chain(&failure)
                ))));
            }
        }
        self.retries.succeed(permit.record());
        Ok(())
    }
}
