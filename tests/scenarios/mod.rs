//! One file for each topic.

mod admission;
mod agents;
mod classes;
mod deletion;
mod deployment;
mod device_links;
mod discovery;
mod edits;
mod helm;
mod isolation;
mod local_volumes;
mod matching;
mod monitoring;
mod olm;
mod platforms;
mod plugin;
mod sets;
mod takeover;
