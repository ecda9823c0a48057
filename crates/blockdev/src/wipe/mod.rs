//! Erasing a disk. Every write goes through an [`Exclusive`], which exists only for the expected disk while it is idle.

mod exclusive;
mod quick;
#[cfg(test)]
mod tests;
mod zero;
mod zeroer;

pub use exclusive::{Census, Exclusive, OpenError};
pub use quick::QuickOutcome;
pub use zero::ZeroOutcome;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub enum WipeError {
    #[error("the wipe was stopped before its end")]
    Stopped,
    /// The wipe has to start again from 0.
    #[error("byte {offset} is not zero after the wipe: the disk drops writes, or something else writes to it")]
    NotZero { offset: u64 },
    #[error("the disk still holds {} after the wipe: it drops writes, or something else writes to it", .0.join(", "))]
    NotBlank(Vec<String>),
    #[error("a program has the partition {0} open; the wipe can go on once it is closed")]
    PartitionOpen(String),
    #[error(transparent)]
    Io(#[from] Error),
}
