//! The `Zero` wipe: every byte is cleared, then read back.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use super::zeroer::Zeroer;
use super::{Exclusive, WipeError};
use crate::medium::{Buffer, GIB, MIB, Medium};

const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// Nothing is written during a flush, so they are this far apart, or further if they would take over 5% of the time.
const FLUSH_PERIOD: Duration = Duration::from_secs(5);
/// Steps double while they take less than this and halve when they take a whole period. One size cannot suit both a
/// hard disk and a device that zeroes a terabyte in a second.
const SHORT_STEP: Duration = Duration::from_millis(100);
const STEP_SIZES: Range<u64> = 16 * MIB..4 * GIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZeroOutcome {
    /// Whether the device did the zeroing by itself. False for a run that had only verifying left.
    pub offloaded: bool,
}

impl Exclusive {
    /// Zeroes the whole disk and verifies it. Blocks.
    ///
    /// A position runs from 0 to the disk's size while writing, and on to twice the size while verifying. `progress`
    /// gets one about once a second and at the end of each pass; all before it is durable, so a later call may pass
    /// it as `resume_at`. No position past a byte that failed verification is ever given.
    pub fn wipe_zero(
        &mut self,
        resume_at: u64,
        progress: &mut dyn FnMut(u64) -> ControlFlow<()>,
    ) -> Result<ZeroOutcome, WipeError> {
        let (medium, size) = (&self.medium, self.medium.size);
        // Such a position was not given for a disk of this size.
        let resume_at = if resume_at > 2 * size { 0 } else { resume_at };
        let mut report = |position| match progress(position) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(WipeError::Stopped),
        };
        self.forget_partitions()?;

        let mut zeroer = Zeroer::new(medium);
        let write = |range| Ok(zeroer.zero(range)?);
        let (mut durable, mut flush_due) = (resume_at, Instant::now());
        pass(medium, resume_at, write, |done| {
            let began = Instant::now();
            if done == size || began >= flush_due {
                medium.flush()?;
                (durable, flush_due) = (done, Instant::now() + FLUSH_PERIOD.max(began.elapsed() * 20));
            }
            report(durable)
        })?;

        let mut buffer = Buffer::new(1 << 20);
        let verify = |range| match medium.find_data(range, &mut buffer)? {
            Some(offset) => Err(WipeError::NotZero { offset }),
            None => Ok(()),
        };
        pass(medium, resume_at.saturating_sub(size), verify, |done| report(size + done))?;
        self.finish()?;
        Ok(ZeroOutcome { offloaded: resume_at < size && zeroer.offloads() })
    }
}

/// Applies `work` to the disk from `start` to its end, calling `report` with how far it has come.
fn pass(
    medium: &Medium,
    start: u64,
    mut work: impl FnMut(Range<u64>) -> Result<(), WipeError>,
    mut report: impl FnMut(u64) -> Result<(), WipeError>,
) -> Result<(), WipeError> {
    let (mut done, mut step) = (start, STEP_SIZES.start);
    // The first step is reported at once, so that a wipe shows up and can be stopped without delay.
    let mut report_due = Instant::now();
    while done < medium.size {
        let (range, began) = (medium.cover(done..done + step), Instant::now());
        done = range.end;
        work(range)?;
        if began.elapsed() < SHORT_STEP {
            step = (step * 2).min(STEP_SIZES.end);
        } else if began.elapsed() > REPORT_PERIOD {
            step = (step / 2).max(STEP_SIZES.start);
        }
        if done == medium.size || Instant::now() >= report_due {
            report(done)?;
            report_due = Instant::now() + REPORT_PERIOD;
        }
    }
    Ok(())
}
