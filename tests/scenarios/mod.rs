//! One file for each topic.

mod admission;
mod agents;
mod classes;
mod deletion;
mod deployment;
mod device_links;
mod directories;
mod discovery;
mod edits;
mod erasing;
mod faults;
mod hazards;
mod helm;
mod holds;
mod isolation;
mod local_volumes;
mod lost_nodes;
mod matching;
mod monitoring;
mod olm;
mod platforms;
mod plugin;
mod privilege;
mod sets;
mod takeover;
