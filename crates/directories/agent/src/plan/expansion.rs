//! A claim that asks for a larger size. Sizes are not enforced, so all that grows is the promise.

use std::sync::Arc;

use lso_api::volume::Usage;
use lso_api::{Finding, Reason, quantity};
use lso_local_path::Directory;

use super::Job;
use crate::files::Survey;
use crate::snapshot::Snapshot;

/// `survey` is of the volume's base.
pub fn plan(snapshot: &Snapshot, volume: &Arc<Directory>, survey: &Survey) -> Result<Option<Job>, Finding> {
    let size = volume.requested_size.as_deref().and_then(|size| quantity::parse(size).ok()).unwrap_or(0);
    let more = size.saturating_sub(volume.capacity);
    if more == 0 || volume.usage != Usage::Bound {
        return Ok(None);
    }
    let unpromised = survey.size.saturating_sub(snapshot.promised_beside(survey, &snapshot.drafts));
    if snapshot.strict.contains(&volume.class) && more > unpromised.min(survey.available) {
        return Err(Reason::NoRoom.because(format!(
            "{} does not fit on {}; ask for less, or delete another volume there",
            quantity::approximate(size),
            snapshot.node
        )));
    }
    Ok(Some(Job::Expand(volume.clone())))
}
