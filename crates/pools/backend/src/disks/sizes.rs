//! How a volume group is divided, and how much of it is left.

use lso_pool_plan::Stored;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// Every volume is whole chunks. The kernel splits each request at a chunk's end, so smaller ones slow large requests.
pub const CHUNK: u64 = MIB;
/// Just below the most that the kernel uses.
const MOST_METADATA: u64 = 15 * GIB;
/// A mapping takes 16 bytes in a tree whose nodes may be a third full. The rest is for the tree's copies on write.
const METADATA_PER_CHUNK: u64 = 128;

/// For the records, and for LUKS headers of 544 KiB each.
pub fn records(group: u64) -> u64 {
    (group / 1000).clamp(96 * MIB, GIB).next_multiple_of(MIB)
}

/// Enough for every chunk to be mapped once. That is the most when volumes and snapshots count with their full sizes.
pub fn metadata(data: u64) -> u64 {
    (data / CHUNK * METADATA_PER_CHUNK).clamp(16 * MIB, MOST_METADATA).next_multiple_of(MIB)
}

/// Says what each volume of a thin pool takes up, and returns what is left. `written` is what the pool really holds.
///
/// A reserved volume takes its full size, however little it has written or however much it shares. The others divide
/// what was written among them, as their own figures would count a shared block once for each.
pub fn share_out(volumes: &mut [Stored], size: u64, written: u64) -> u64 {
    let total = |is_reserved: bool| -> u64 {
        volumes.iter().filter(|it| it.record.is_reserved == is_reserved).filter_map(|it| it.allocated).sum()
    };
    let (reserved, promised) = (total(true), total(false));
    for allocated in volumes.iter_mut().filter(|it| !it.record.is_reserved).filter_map(|it| it.allocated.as_mut()) {
        let share = u128::from(*allocated) * u128::from(written) / u128::from(promised.max(1));
        *allocated = u64::try_from(share).unwrap_or(u64::MAX).min(*allocated);
    }
    size.saturating_sub(reserved).saturating_sub(written.min(promised))
}

#[cfg(test)]
mod tests {
    use lso_pool_plan::Record;

    use super::*;

    #[test]
    fn the_metadata_has_room_for_every_chunk_up_to_120_tebibytes() {
        for data in [GIB, 1 << 40, 4 << 40, 30 << 40, 120 << 40] {
            assert!(metadata(data) >= data / CHUNK * METADATA_PER_CHUNK, "{data}");
        }
    }

    #[test]
    fn a_reserved_volume_counts_in_full_and_a_shared_block_once() {
        // The sizes of the reserved volumes and of the others, what is written, what each takes, and what is left of 100.
        for (reserved, others, written, taken, left) in [
            (&[30, 30][..], &[][..], 30, &[30, 30][..], 40),
            (&[], &[100, 100], 50, &[25, 25], 50),
            (&[20], &[10], 25, &[20, 10], 70),
        ] {
            let stored = |is_reserved| {
                move |size: &u64| Stored { record: Record { is_reserved, ..Record::default() }, allocated: Some(*size) }
            };
            let mut volumes = Vec::from_iter(reserved.iter().map(stored(true)).chain(others.iter().map(stored(false))));
            assert_eq!(share_out(&mut volumes, 100, written), left);
            assert_eq!(Vec::from_iter(volumes.iter().filter_map(|it| it.allocated)), taken);
        }
    }
}
