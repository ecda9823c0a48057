//! How many wipes run at once. Every wipe takes a turn here, whether it begins, resumes or is retried.

use lso_api::{DiskReason, Finding, WipePolicy};

use crate::needs::Needs;
use crate::publisher::Publisher;
use crate::record::Record;
use crate::stage::Stage;
use crate::view::View;

/// For each policy, so that a Quick wipe never waits for a Zero. Bounds a node's threads and buffers.
pub const WIPES_AT_ONCE: usize = 16;

/// `Err` says what the wipe waits for. One that waits for its retry takes no turn, so it keeps no other waiting.
pub fn take_turn<P: Publisher>(
    view: &View<P>,
    record: &Record,
    policy: WipePolicy,
    needs: &mut Needs,
) -> Result<(), Finding> {
    let observed = view.observed;
    if observed.postponed_wipes.contains(&record.id) {
        return Err(DiskReason::Provisioning.because("its wipe is about to be tried again"));
    }
    let running = observed.running_wipes.iter().filter_map(|id| match &observed.ledger.records.get(id)?.stage {
        Stage::Wiping(wipe) => Some(&wipe.policy),
        _ => None,
    });
    if running.chain(&needs.wipes).filter(|other| **other == policy).count() < WIPES_AT_ONCE {
        needs.wipes.push(policy);
        return Ok(());
    }
    // A wait for Quick wipes is over in a moment, and not worth a report of its own.
    let reason = if policy == WipePolicy::Quick { DiskReason::Provisioning } else { DiskReason::Erasing };
    Err(reason.because(format!("it waits for one of {WIPES_AT_ONCE} other wipes to end")))
}
