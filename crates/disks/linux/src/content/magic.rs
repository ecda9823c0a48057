//! The signatures that libblkid 2.38 does not know.
//!
//! Each entry covers the bytes that a newer `wipefs -a` erases, so a disk cleaned that way is blank to us as well.

use super::{CEPH_LABELS, Signature};
use crate::Error;
use crate::medium::{Buffer, Medium};

struct Magic {
    kind: &'static str,
    is_filesystem: bool,
    offsets: &'static [u64],
    /// Any one of these marks it.
    values: &'static [&'static [u8]],
}

/// The label is in a volume's third block, whatever the block size.
const DASD_LABELS: [u64; 4] = [2 * 512, 2 * 1024, 2 * 2048, 2 * 4096];

const TABLE: [Magic; 6] = [
    Magic { kind: "ceph_bluestore", is_filesystem: false, offsets: &CEPH_LABELS, values: &[b"bluestore block device"] },
    Magic {
        kind: "bcachefs",
        is_filesystem: true,
        offsets: &[4096 + 24],
        // Early releases shared bcache's magic. libblkid reports a true bcache device first.
        values: &[
            b"\xc6\x85\x73\xf6\x66\xce\x90\xa9\xd9\x6a\x60\xcf\x80\x3d\xf7\xef",
            b"\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81",
        ],
    },
    Magic { kind: "scoutfs", is_filesystem: true, offsets: &[65536 + 4], values: &[b"\x8b\x42\x3c\x10"] },
    // Two letters alone would match one random disk in 65,536, so the checksum type that follows is included.
    Magic { kind: "cs_fvault2", is_filesystem: false, offsets: &[88], values: &[b"CS\x01\0\0\0"] },
    Magic { kind: "bsd", is_filesystem: false, offsets: &[64, 128, 512], values: &[b"\x57\x45\x56\x82"] },
    Magic {
        kind: "dasd",
        is_filesystem: false,
        offsets: &DASD_LABELS,
        // VOL1, LNX1 and CMS1 in EBCDIC.
        values: &[b"\xe5\xd6\xd3\xf1", b"\xd3\xd5\xe7\xf1", b"\xc3\xd4\xe2\xf1"],
    },
];

pub(super) fn search(medium: &Medium, buffer: &mut Buffer) -> Result<Vec<Signature>, Error> {
    let mut found = Vec::new();
    for Magic { kind, is_filesystem, offsets, values } in TABLE {
        for offset in offsets {
            let magic = *offset..offset + values[0].len() as u64;
            if values.contains(&&medium.bytes(magic.clone(), buffer)?[..]) {
                found.push(Signature { kind: kind.to_owned(), uuid: None, is_filesystem, magic });
            }
        }
    }
    Ok(found)
}
