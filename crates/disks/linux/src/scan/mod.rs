//! Describing disks from sysfs, the udev database and the host's mount table.

mod deadline;
mod describe;
mod hardware;
mod inventory;
mod loops;
#[cfg(test)]
mod machine_tests;
mod mounts;
mod slot;
mod sysfs;
#[cfg(test)]
mod tests;
mod transport;
mod udev;
mod vpd;

pub use describe::attachment_of;
pub(crate) use describe::{Device, describe_open};
pub(crate) use inventory::Inventory;
pub(crate) use sysfs::{SysDir, file_name};
