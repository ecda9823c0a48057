//! Generates manifests and builds the image.
fn main() {}
