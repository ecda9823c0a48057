//! The node agents for disks and for discovery.
