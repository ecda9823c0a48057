//! The block and loop ioctls that rustix lacks.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;

use rustix::io::Result;
use rustix::ioctl::{Getter, Opcode, Setter, ioctl, opcode};

const BLKDISCARD: Opcode = opcode::none(0x12, 119);
const BLKPG: Opcode = opcode::none(0x12, 105);
const BLKPG_DEL_PARTITION: c_int = 2;
const LOOP_GET_STATUS64: Opcode = 0x4C05;

/// `struct loop_info64`.
#[repr(C)]
pub(crate) struct LoopStatus {
    _file: [u64; 2],
    /// The device that the loop reads, or 0 if it reads a regular file.
    pub rdevice: u64,
    _geometry: [u64; 2],
    _number_and_flags: [u32; 4],
    /// As given when the loop was set up, cut to fit.
    pub file_name: [u8; 64],
    _encryption: [u64; 14],
}

/// `struct blkpg_partition`.
#[repr(C)]
struct BlkpgPartition {
    extent: [i64; 2],
    number: c_int,
    names: [u8; 128],
}

/// `struct blkpg_ioctl_arg`.
#[repr(C)]
struct BlkpgRequest<'a> {
    operation: c_int,
    flags: c_int,
    length: u32,
    partition: &'a BlkpgPartition,
}

const _: () = assert!(size_of::<LoopStatus>() == 232);

pub(crate) fn loop_status(device: &File) -> Result<LoopStatus> {
    // SAFETY: the call fills in one `loop_info64`, whose layout `LoopStatus` has; any bytes are valid in it.
    unsafe { ioctl(device, Getter::<LOOP_GET_STATUS64, LoopStatus>::new()) }
}

pub(crate) fn discard(device: &File, range: Range<u64>) -> Result<()> {
    // SAFETY: the call reads two 64-bit numbers, a start and a length.
    unsafe { ioctl(device, Setter::<BLKDISCARD, [u64; 2]>::new([range.start, range.end - range.start])) }
}

/// Makes the kernel forget a partition. The table on the disk is not touched.
pub(crate) fn delete_partition(disk: &File, number: c_int) -> Result<()> {
    let partition = BlkpgPartition { extent: [0; 2], number, names: [0; 128] };
    // The kernel ignores the length.
    let request = BlkpgRequest { operation: BLKPG_DEL_PARTITION, flags: 0, length: 0, partition: &partition };
    // SAFETY: the call reads one `blkpg_ioctl_arg` and the `blkpg_partition` it points to, which outlives the call.
    unsafe { ioctl(disk, Setter::<BLKPG, BlkpgRequest>::new(request)) }
}
