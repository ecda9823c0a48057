//! How every role talks to the API server.
