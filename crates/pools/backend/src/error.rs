//! What can go wrong with a volume on a node.

use std::io;

use lso_cluster::StateError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}")]
    Io { action: String, source: io::Error },
    #[error(transparent)]
    Record(#[from] StateError),
    #[error("{program} failed: {output}")]
    Program { program: &'static str, output: String },
    #[error("the volume is still mounted at {0}")]
    InUse(String),
    #[error("another filesystem is now at {0}")]
    Moved(String),
}

impl Error {
    /// Whether the filesystem had no room.
    pub fn is_full(&self) -> bool {
        let (Error::Io { source, .. } | Error::Record(StateError::Io { source, .. })) = self else { return false };
        matches!(source.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
    }
}

pub(crate) trait During<T> {
    /// `action` completes "cannot …".
    fn during(self, action: impl ToString) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: impl ToString) -> Result<T, Error> {
        self.map_err(|source| Error::Io { action: action.to_string(), source: source.into() })
    }
}
