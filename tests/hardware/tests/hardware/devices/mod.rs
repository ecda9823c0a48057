//! The disk code alone, in the first boot. Each test leaves the disks as it found them.

mod health;
mod probe;
mod scan;
mod watch;
mod wipe;
