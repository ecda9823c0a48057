//! The operator and its node agents, as one binary.
fn main() {}
