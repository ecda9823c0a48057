//! Renders cluster objects and derives status.
