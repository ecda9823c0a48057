//! What reading a disk showed.

/// The outcome of a successful probe. A probe that fails yields none, so an error never looks blank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Probe {
    /// Every filesystem, RAID, volume manager and partition table found, by libblkid's name. Filesystems come first.
    pub signatures: Vec<String>,
    /// The UUID of the first signature that has one.
    pub uuid: Option<String>,
    /// The id of its partition table, in hexadecimal.
    pub table_id: Option<String>,
    /// Checksums of the first and the last 128 KiB, where nearly everything that uses a disk writes. 0 is all zeros.
    pub ends: [u32; 2],
    /// An exclusive open was refused: it is mounted in some namespace, or a program holds it.
    pub busy: bool,
}

impl Probe {
    pub fn is_blank(&self) -> bool {
        self.signatures.is_empty()
    }
}
