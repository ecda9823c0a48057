//! Every end-to-end scenario, as one binary so that all share one cluster.

// Tells clippy that the helpers beside the tests are test code too.
#[cfg(test)]
mod scenarios;
