//! The SCSI pages that name a disk, from the kernel's cached copies.
//!
//! The kernel's own `wwid` attribute comes from the same page, but which designator it picks has changed between
//! releases.

use super::sysfs::trimmed;

const VENDOR_SPECIFIC: u8 = 0;
const T10: u8 = 1;
const EUI: u8 = 2;
const NAA: u8 = 3;

/// The serial number in page 0x80.
pub(super) fn serial(page: &[u8]) -> Option<String> {
    trimmed(payload(page))
}

/// The world-wide identifier in page 0x83. The longest NAA wins, and a registered one over a local one.
pub(super) fn wwid(page: &[u8]) -> Option<String> {
    let best = |kind, prefix| {
        let id = designators(page, kind).max_by_key(|id| (id.len(), id.first().map(|byte| byte >> 4)))?;
        Some(format!("{prefix}.{}", hex::encode(id)))
    };
    best(NAA, "naa").or_else(|| best(EUI, "eui"))
}

/// The name in page 0x83 of a disk that has no world-wide one, as on GCE and QEMU. udev calls it the serial.
pub(super) fn label(page: &[u8]) -> Option<String> {
    designators(page, T10).chain(designators(page, VENDOR_SPECIFIC)).find_map(trimmed)
}

fn payload(page: &[u8]) -> &[u8] {
    let [_, _, high, low, rest @ ..] = page else { return &[] };
    &rest[..rest.len().min(u16::from_be_bytes([*high, *low]).into())]
}

/// The designators of one kind that name the disk itself, and not the port that it is reached through.
fn designators(page: &[u8], kind: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = payload(page);
    let all = std::iter::from_fn(move || {
        let [_, association_and_kind, _, length, tail @ ..] = rest else { return None };
        let (id, tail) = tail.split_at_checked((*length).into())?;
        rest = tail;
        Some((association_and_kind & 0x3f, id))
    });
    all.filter_map(move |(found, id)| (found == kind && !id.is_empty()).then_some(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(designators: &[(u8, &[u8])]) -> Vec<u8> {
        let length = |bytes: &[u8]| u8::try_from(bytes.len()).unwrap();
        let body: Vec<_> =
            designators.iter().flat_map(|(kind, id)| [&[1, *kind, 0, length(id)], *id].concat()).collect();
        [&[0, 0x83, 0, length(&body)], &body[..]].concat()
    }

    #[test]
    fn the_disks_best_name_wins_in_any_order_and_a_ports_name_never() {
        let mut names: [(u8, &[u8]); 5] =
            [(0x10 | NAA, &[0x6f; 16]), (EUI, &[0xee; 8]), (NAA, &[0x31; 8]), (NAA, &[0x52; 8]), (T10, b"ATA x")];
        for _ in 0..names.len() {
            names.rotate_left(1);
            assert_eq!(wwid(&page(&names)).unwrap(), "naa.5252525252525252");
        }
    }

    #[test]
    fn a_disk_without_a_world_wide_name_has_a_label() {
        let page = page(&[(VENDOR_SPECIFIC, b"pvc-1234 ")]);
        assert_eq!((wwid(&page), label(&page)), (None, Some("pvc-1234".into())));
    }

    #[test]
    fn a_page_that_is_cut_short_names_nothing() {
        let page = page(&[(NAA, &[0x52; 8])]);
        for length in 0..page.len() {
            assert_eq!(wwid(&page[..length]), None);
        }
    }
}
