//! Decides what a node does with its disks.
