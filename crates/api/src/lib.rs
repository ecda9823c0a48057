//! The custom resources and what they mean.
