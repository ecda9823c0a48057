//! A descriptor that the runtime waits on.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::{future, io};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(super) struct Source {
    descriptor: AsyncFd<OwnedFd>,
    interest: Interest,
}

impl Source {
    pub fn new(descriptor: impl AsFd, interest: Interest) -> io::Result<Self> {
        let copy = descriptor.as_fd().try_clone_to_owned()?;
        // SAFETY: the copy is ours alone and never handed out, so it stays open and the same while it is registered.
        let descriptor = unsafe { AsyncFd::register_with_interest(copy, interest) }?;
        Ok(Self { descriptor, interest })
    }

    /// Waits for the next edge. The caller must then read all there is.
    pub async fn signalled(&self) {
        match self.descriptor.ready(self.interest).await {
            Ok(mut guard) => guard.clear_ready(),
            // The runtime is shutting down.
            Err(_) => future::pending().await,
        }
    }
}
