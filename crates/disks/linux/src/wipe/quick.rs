//! The `Quick` wipe: no signature survives, though other data may.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::zeroer::Zeroer;
use super::{Exclusive, WipeError};
use crate::content::{self, partition_table, signature_areas};
use crate::medium::{Buffer, GIB, Medium};
use crate::{Error, ioctl};

const DISCARD_STEP: u64 = 16 * GIB;
/// Some RAID sets and thin volumes take hours to discard, which is not what was asked for.
const DISCARD_TIME_LIMIT: Duration = Duration::from_secs(60);
/// Erasing one signature can uncover an older one.
const MAX_ROUNDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuickOutcome {
    /// Whether the device dropped the rest of the data. If not, the next user can read it.
    pub discarded: bool,
}

impl Exclusive {
    /// Erases every signature, durably, and has the device drop the rest if it can. Blocks. Safe to repeat after a
    /// crash at any point.
    pub fn wipe_quick(&mut self) -> Result<QuickOutcome, WipeError> {
        let medium = &self.medium;
        let partitions = self.partition_extents()?;
        self.forget_partitions()?;
        let mut zeroer = Zeroer::new(medium);
        // The partitions go first, and durably: once the table is gone, a repeat could not find them.
        if !partitions.is_empty() {
            partitions.into_iter().flat_map(signature_areas).try_for_each(|area| zeroer.zero(area))?;
            medium.flush()?;
        }
        // What a discarded sector reads as is up to the device, so the zeros come after.
        let discarded = discard(medium);
        signature_areas(0..medium.size).try_for_each(|area| zeroer.zero(area))?;
        erase_survivors(medium)?;
        self.finish()?;
        Ok(QuickOutcome { discarded })
    }

    /// By the kernel's account and by the table's: each may know partitions that the other does not.
    pub(super) fn partition_extents(&self) -> Result<Vec<Range<u64>>, Error> {
        // An unreadable table is no reason to stop: writing over a bad sector often fixes it.
        let mut extents = partition_table::extents(&self.medium, &mut Buffer::new(64 << 10)).unwrap_or_default();
        for partition in self.dir.partitions()? {
            let extent = partition.sectors("start").zip(partition.sectors("size"));
            let extent = extent.map(|(start, size)| self.medium.cover(start..start + size));
            extents.extend(extent.filter(|extent| !extents.contains(extent)));
        }
        Ok(extents)
    }
}

fn discard(medium: &Medium) -> bool {
    let began = Instant::now();
    (0..medium.size.div_ceil(DISCARD_STEP)).all(|step| {
        let range = medium.cover(step * DISCARD_STEP..(step + 1) * DISCARD_STEP);
        began.elapsed() < DISCARD_TIME_LIMIT && ioctl::discard(&medium.file, range).is_ok()
    })
}

/// Flushes, and overwrites whatever a probe still finds until it finds nothing.
fn erase_survivors(medium: &Medium) -> Result<(), WipeError> {
    let mut found = Vec::new();
    for _ in 0..MAX_ROUNDS {
        medium.flush()?;
        found = content::signatures(medium)?;
        if found.is_empty() {
            return Ok(());
        }
        found.iter().try_for_each(|signature| medium.write_zeros(signature.magic.clone()))?;
    }
    Err(WipeError::NotBlank(content::kinds(&found)))
}
