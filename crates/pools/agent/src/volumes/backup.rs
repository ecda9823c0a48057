//! Reading a volume for a backup, and making one from a backup. As with any copy, its record becomes `Complete` last.

use std::sync::Arc;

use lso_pools_backend::contents;
use lso_pools_backup::Repository;
use lso_pools_plan::backups::StoredVolume;
use lso_pools_plan::{Request, Stage};
use lso_pools_transfer::Source;
use lso_runtime::CancellationToken;

use super::{Volume, Volumes};
use crate::Error;
use crate::backups::Follower;

impl Volumes {
    /// `namespace` is that of the claim. A restore that was cut short starts again from its first byte.
    pub(crate) async fn create_restored(
        &self,
        request: &Request,
        namespace: &str,
        (repository, stored): (Arc<dyn Repository>, StoredVolume),
        unwanted: &CancellationToken,
    ) -> Result<Volume, Error> {
        let follower = Follower::new(unwanted).showing(self.transfers.show(&request.name), 0, stored.description.size);
        let mut volume = self.promise(std::slice::from_ref(request)).await?.pop().ok_or(Error::Stale)?;
        if volume.is_whole() {
            return Ok(volume);
        }
        if let Err(error) = volume.load(namespace, repository, stored, follower).await {
            return volume.discard().await.and(Err(error));
        }
        volume.update(|record| record.stage = Stage::Complete).await.map(|()| volume)
    }
}

impl Volume {
    /// See [`contents::source`].
    pub async fn contents(&self) -> Result<Box<dyn Source>, Error> {
        let (backend, store) = (self.volumes.backend.clone(), self.entry.store.clone());
        self.in_store(move |_, record| backend.contents(&store, record)).await
    }

    async fn load(
        &mut self,
        namespace: &str,
        repository: Arc<dyn Repository>,
        stored: StoredVolume,
        follower: Follower,
    ) -> Result<(), Error> {
        let description = stored.description.clone();
        description.check_for(namespace, &self.record)?;
        self.record.sector_size = Some(description.sector_size);
        self.save().await?;
        self.reserve().await?;
        let sink = self.in_store(contents::sink).await?;
        self.volumes.threads.run(move || repository.load(&stored, &*sink, &follower)).await?;
        self.detach().await?;
        self.record.inherit_backup(&description);
        Ok(())
    }
}
